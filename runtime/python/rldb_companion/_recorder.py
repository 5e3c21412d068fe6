"""Watches one call of a module, and writes it down as a graph without side effects.

It sits under PyTorch's dispatcher, so Python, TorchScript and `torch.export` modules look alike.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ._errors import ExportError
from ._graph import CONSTANT, INPUT, Node, Region, View, aten, reshape

_RESHAPES = {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "ravel"}
_RESHAPES |= {"squeeze", "unsqueeze", "_unsafe_view"}
_BLANKS = {"empty", "empty_like", "new_empty", "zero"}
_READS_VALUES = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
_SHAPED_BY_VALUES = {"nonzero", "nonzero_numpy", "masked_select", "argwhere", "_unique2"}
_LEAVES_PYTORCH = (torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.__array__)

_BRANCHES = (
    "the module reads a tensor's value into Python or branches on it ({}), and a graph would keep "
    "only what happened once; use tensor operations such as torch.where, and drop assertions"
)


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._regions: dict[Any, Region] = {}
        # Held so that no address is used twice.
        self._memory: dict[int, Any] = {}
        self._computed: set[int] = set()
        self._refusal: ExportError | None = None

    def add_input(self, tensor: torch.Tensor, position: int) -> None:
        self._define(tensor, Region(tuple(tensor.shape), Node(INPUT, position)))

    def value_of(self, tensor: torch.Tensor) -> Node:
        return self._region(tensor).read()

    @contextmanager
    def watching(self) -> Iterator[None]:
        # In inference mode, operators such as LSTM and layer norm arrive whole.
        with torch.inference_mode(), _WatchEscapes(self), self:
            yield
        if self._refusal:
            raise self._refusal

    def refuse_if_varying(self, values: Any, how: str) -> None:
        tensors = [x for x in pytree.tree_leaves(values) if isinstance(x, torch.Tensor)]
        regions = [self._regions.get(_key(tensor)) for tensor in tensors]
        if any(region and region.read().varies for region in regions):
            self._refusal = self._refusal or ExportError(_BRANCHES.format(how))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._refusal:
            return op(*args, **kwargs)
        try:
            return self._run(op, args, kwargs)
        except ExportError as refusal:
            # TorchScript's interpreter would bury it, so it is raised when the call is over.
            self._refusal = refusal
            return op(*args, **kwargs)

    def _run(self, op: Any, args: Any, kwargs: Any) -> Any:
        name = _name(op)
        is_masking = name == "index" and any(
            i is not None and i.dtype == torch.bool for i in args[1]
        )
        if name in _READS_VALUES | _SHAPED_BY_VALUES or is_masking:
            self.refuse_if_varying(args[1] if is_masking else args, name)
        first = args[0] if args and isinstance(args[0], torch.Tensor) else None
        source = None if first is None else self._region(first)
        operands, options = pytree.tree_map_only(torch.Tensor, self.value_of, (args, kwargs))
        writes = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags
        pure = _without_side_effect(op) if op._schema.is_mutable else op

        may_sample = torch.Tag.nondeterministic_seeded in op.tags
        seed = torch.get_rng_state() if may_sample else None
        result = op(*args, **kwargs)
        sampled = may_sample and not torch.equal(seed, torch.get_rng_state())

        if writes and source and name in ("copy", "fill") and isinstance(operands[1], Node):
            source.write(_fitted(operands[1], args[1], first))
            return result
        node = _plainest(pure, operands, options, result)
        node.is_random, node.varies = sampled, node.varies or sampled
        if writes and source:
            is_mixed = any(isinstance(x, torch.Tensor) and x.dtype != result.dtype for x in args)
            source.write(Node(aten.to.dtype, node, result.dtype) if is_mixed else node)
            return result
        is_many = isinstance(result, tuple | list)
        for index, tensor in enumerate(result if is_many else [result]):
            # An operator that returns what it was given, as dropout does, leaves no trace.
            if not isinstance(tensor, torch.Tensor) or _key(tensor) in self._regions:
                continue
            value = Node(operator.getitem, node, index) if is_many else node
            is_view = source and _address(tensor) == _address(first)
            view = View(source, node, index if is_many else None) if source and is_view else None
            self._define(tensor, Region(tuple(tensor.shape), value, view))
        return result

    def _define(self, tensor: torch.Tensor, region: Region) -> None:
        self._regions[_key(tensor)] = region
        self._memory[_address(tensor)] = tensor.untyped_storage()
        if region.value.varies:
            self._computed.add(_address(tensor))

    def _region(self, tensor: torch.Tensor) -> Region:
        if _key(tensor) not in self._regions:
            if _address(tensor) in self._computed:
                raise ExportError("the module shares memory between tensors outside of PyTorch")
            constant = Node(CONSTANT, tensor.detach().clone())
            self._define(tensor, Region(tuple(tensor.shape), constant))
        return self._regions[_key(tensor)]


class _WatchEscapes(TorchFunctionMode):
    """The dispatcher does not see values go to lists or to NumPy."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _LEAVES_PYTORCH:
            self._recorder.refuse_if_varying(args, func.__name__)
        return func(*args, **(kwargs or {}))


def _plainest(op: Any, args: Any, kwargs: Any, result: Any) -> Node:
    """The same result from operators that ONNX has, and that treat a batch of one as any other."""
    name = _name(op)
    if name in _RESHAPES and op is not aten.view.dtype:
        return reshape(args[0], result.shape)
    if name in _BLANKS or name == "fill":
        filling = args[1] if name == "fill" else 0
        return Node(aten.full.default, list(result.shape), filling, dtype=result.dtype)
    if op == aten.logsumexp.default:
        return reshape(_log_sum_exp(args[0], args[1]), result.shape)
    return Node(op, *args, **kwargs)


def _log_sum_exp(values: Node, axes: list[int]) -> Node:
    """Some backends overflow in ONNX's own operator, and every Categorical goes through it."""
    peak = Node(aten.amax.default, values, axes, True)
    terms = Node(aten.exp.default, Node(aten.sub.Tensor, values, peak))
    total = Node(aten.sum.dim_IntList, terms, axes, True)
    return Node(aten.add.Tensor, Node(aten.log.default, total), peak)


def _fitted(value: Node, source: torch.Tensor, target: torch.Tensor) -> Node:
    if source.dtype != target.dtype:
        value = Node(aten.to.dtype, value, target.dtype)
    if source.shape != target.shape:
        value = Node(aten.expand.default, value, list(target.shape))
    return value


def _without_side_effect(op: Any) -> Any:
    """`add` for `add_`."""
    written = [a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
    pure = getattr(getattr(aten, _name(op), None), op._overloadname, None)
    if written != ["self"] or pure is None:
        raise ExportError(f"{op} writes into its argument; use the form that returns a new tensor")
    return pure


def _name(op: Any) -> str:
    name: str = op.overloadpacket.__name__
    if name.startswith("__i") and op._schema.is_mutable:
        return "__" + name.removeprefix("__i")
    return name if name.endswith("__") else name.removesuffix("_")


def _address(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _key(tensor: torch.Tensor) -> Any:
    layout = tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype
    return _address(tensor), layout
