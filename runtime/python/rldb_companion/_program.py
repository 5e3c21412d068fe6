"""Turns two recordings into one module that PyTorch's exporters can trace."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._errors import ExportError
from ._graph import CONSTANT, INPUT, Node, aten

UNREPEATABLE = (
    "the module computes otherwise from one call to the next; keep its state in tensors that are "
    "its own buffers or attributes, and make it deterministic"
)


@dataclass(frozen=True)
class Recording:
    batch_size: int
    outputs: Sequence[Node]


@dataclass(frozen=True)
class _Result:
    position: int


@dataclass(frozen=True)
class _PerRow:
    """A size that is `count` times the batch size."""

    count: int


def needed_for(outputs: Iterable[Node]) -> list[Node]:
    """In the order in which they ran."""
    needed: set[Node] = set()
    pending = list(outputs)
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += node.operands
    return sorted(needed, key=lambda node: node.serial)


def single_precision(tensor: torch.Tensor) -> torch.Tensor:
    """Few backends compute in float64."""
    return tensor.float() if tensor.dtype == torch.float64 else tensor


class Program(torch.nn.Module):
    """The recordings had other observations, so what differs must be the batch size alone."""

    def __init__(self, one: Recording, other: Recording) -> None:
        super().__init__()
        self._sizes = one.batch_size, other.batch_size
        self.is_narrowed = False
        self._steps: list[tuple[Any, Any, Any]] = []
        # For each node of the first recording: its twin, and a constant or a step's result.
        self._known: dict[Node, tuple[Node, Any]] = {}
        self._buffer_names: dict[int, str] = {}
        nodes, twins = needed_for(one.outputs), needed_for(other.outputs)
        if sampled := next((node for node in nodes if node.is_random), None):
            raise ExportError(
                f"the module samples at random ({sampled.op}); export one that returns the "
                "deterministic action, and trace or export it in evaluation mode"
            )
        if [node.op for node in nodes] != [twin.op for twin in twins]:
            raise ExportError(UNREPEATABLE)
        for node, twin in zip(nodes, twins, strict=True):
            self._known[node] = twin, self._add(node, twin)
        self._outputs = self._with_buffers(self._merge(list(one.outputs), list(other.outputs)))
        del self._known, self._buffer_names

    def _add(self, node: Node, twin: Node) -> Any:
        args, kwargs = self._merge((node.args, node.kwargs), (twin.args, twin.kwargs))
        leaves = pytree.tree_leaves((args, kwargs))
        if node.op == CONSTANT:
            return args[0]
        if node.op != INPUT and not any(isinstance(x, _Result | _PerRow) for x in leaves):
            return node.op(*args, **kwargs)
        if node.op == aten.reshape.default and sum(isinstance(x, _PerRow) for x in leaves) == 1:
            args = args[0], [-1 if isinstance(size, _PerRow) else size for size in args[1]]
        if any(leaf is torch.float64 for leaf in leaves):
            self.is_narrowed = True
            args, kwargs = pytree.tree_map(
                lambda x: torch.float32 if x is torch.float64 else x, (args, kwargs)
            )
        args, kwargs = self._with_buffers((args, kwargs))
        self._steps.append((node.op, args, kwargs))
        return _Result(len(self._steps) - 1)

    def _with_buffers(self, values: Any) -> Any:
        def stored(tensor: torch.Tensor) -> _Result:
            name = self._buffer_names.setdefault(id(tensor), f"weight{len(self._buffer_names)}")
            self.is_narrowed |= tensor.dtype == torch.float64 and tensor.dim() > 0
            values = single_precision(tensor).clone(memory_format=torch.contiguous_format)
            self.register_buffer(name, values)
            self._steps.append((CONSTANT, (name,), {}))
            return _Result(len(self._steps) - 1)

        return pytree.tree_map_only(torch.Tensor, stored, values)

    def _merge(self, ours: Any, theirs: Any) -> Any:
        if pytree.tree_structure(ours) != pytree.tree_structure(theirs):
            raise ExportError(UNREPEATABLE)
        return pytree.tree_map(self._merge_leaf, ours, theirs)

    def _merge_leaf(self, ours: Any, theirs: Any) -> Any:
        if isinstance(ours, Node):
            twin, value = self._known[ours]
            if twin is theirs:
                return value
        elif isinstance(ours, torch.Tensor):
            if ours.shape == theirs.shape and torch.allclose(ours, theirs, 0, 0, equal_nan=True):
                return ours
        elif repr(ours) == repr(theirs):
            return ours
        elif isinstance(ours, int):
            count = ours // self._sizes[0]
            if (ours, theirs) == (count * self._sizes[0], count * self._sizes[1]):
                return _PerRow(count)
        raise ExportError(UNREPEATABLE)

    def forward(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        results: list[Any] = []

        def resolve(leaf: Any) -> Any:
            if isinstance(leaf, _PerRow):
                return inputs[0].size(0) if leaf.count == 1 else inputs[0].size(0) * leaf.count
            return results[leaf.position] if isinstance(leaf, _Result) else leaf

        for op, args, kwargs in self._steps:
            if any(isinstance(leaf, _PerRow) for leaf in pytree.tree_leaves((args, kwargs))):
                # Only the public functions let the tracer follow a size.
                name = op.overloadpacket.__name__
                op = getattr(torch, name, None) or getattr(torch.Tensor, name)
            args, kwargs = pytree.tree_map(resolve, (args, kwargs))
            if op == INPUT:
                results.append(inputs[args[0]])
            else:
                results.append(getattr(self, args[0]) if op == CONSTANT else op(*args, **kwargs))
        return [resolve(output) for output in self._outputs]
