"""Reads a `torch.export` file, which knows the shapes of its inputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._errors import ExportError, explained
from ._plain import plain_policy
from ._policy import Input, Policy


class _Exported(torch.nn.Module):
    """Takes the program's inputs as a flat list."""

    def __init__(self, program: Any, copies: int) -> None:
        super().__init__()
        self.graph = program.module()
        # These hooks refuse any batch size but the example's, even where the graph takes it.
        self.graph._forward_pre_hooks.clear()
        self.structure = pytree.treespec_dumps(program.call_spec.in_spec)
        self.copies = copies

    def forward(self, *inputs: torch.Tensor) -> Any:
        if self.copies > 1:
            inputs = tuple(torch.cat([values] * self.copies) for values in inputs)
        args, kwargs = pytree.tree_unflatten(list(inputs), pytree.treespec_loads(self.structure))
        result = self.graph(*args, **kwargs)
        if self.copies > 1:
            return pytree.tree_map_only(torch.Tensor, lambda values: values[:1], result)
        return result

    def train(self, mode: bool = True) -> "_Exported":
        """A program's mode was fixed when it was exported."""
        return self


def exported_policy(path: Path, given: Sequence[Input]) -> Policy:
    remedy = f"this is PyTorch {torch.__version__}; --python can name the one that saved it"
    with explained(f"{path} cannot be loaded", remedy):
        program = torch.export.load(path)
    placeholders = {node.name: node.meta.get("val") for node in program.graph.nodes}
    examples = {name: placeholders.get(name) for name in program.graph_signature.user_inputs}
    tensors = {name: x for name, x in examples.items() if isinstance(x, torch.Tensor)}
    if not tensors or len(tensors) < len(examples):
        raise ExportError(f"{path} must take tensors, and nothing else")
    inputs = [_input(name, example) for name, example in tensors.items()]
    if given:
        if len(given) != len(inputs):
            raise ExportError(f"{path} takes {', '.join(tensors)}; give a shape for each, or none")
        by_name = {port.name: port for port in given}
        ordered = [by_name[name] for name in tensors] if set(by_name) == set(tensors) else given
        inputs = [
            replace(a, name=b.name, shape=b.shape) for a, b in zip(inputs, ordered, strict=True)
        ]
    elif len(inputs) > 1 and len(program.graph_signature.user_outputs) > 1:
        raise ExportError(
            f"{path} takes {', '.join(tensors)} and returns several tensors, so some may be state; "
            "give a shape for each, as in --obs-shape obs=48 --obs-shape hidden_in=1,1,64, "
            "where _in marks state"
        )
    elif any(size < 1 for port in inputs for size in port.shape):
        raise ExportError(f"{path} leaves more than the batch size open; give --obs-shape")

    try:
        return plain_policy(_Exported(program, 1), inputs)
    except ExportError:
        batch_size = next(iter(tensors.values())).shape[0]
        if not isinstance(batch_size, int) or batch_size == 1:
            raise
        return plain_policy(_Exported(program, batch_size), inputs)


def _input(name: str, example: torch.Tensor) -> Input:
    row = example.shape[1:] if example.dim() > 1 else example.shape
    shape = tuple(size if isinstance(size, int) else 0 for size in row)
    if example.is_floating_point():
        return Input(name, shape)
    dtype = str(example.dtype).removeprefix("torch.")
    return Input(name, shape, dtype, limit=256 if dtype == "uint8" else 2)
