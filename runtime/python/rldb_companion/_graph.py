"""A graph without side effects: a write gives new values to all tensors that share the memory."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ._errors import ExportError
from ._policy import Shape

aten = torch.ops.aten

INPUT, CONSTANT = "input", "constant"


class Node:
    """An operator with its arguments, among which other nodes stand for tensors."""

    _serials = itertools.count()

    def __init__(self, op: Any, *args: Any, **kwargs: Any) -> None:
        self.op, self.args, self.kwargs = op, args, kwargs
        self.serial = next(Node._serials)
        self.operands = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, Node)]
        self.varies: bool = op == INPUT or any(operand.varies for operand in self.operands)
        self.is_random = False


def reshape(value: Node, shape: Sequence[int]) -> Node:
    return Node(aten.reshape.default, value, list(shape))


@dataclass
class View:
    parent: "Region"
    # The call that took the view, from the parent's value at that time.
    call: Node
    # Which of the call's results it is, if there are several.
    index: int | None

    def is_stale(self) -> bool:
        return self.call.args[0] is not self.parent.read()

    def take_again(self) -> Node:
        self.call = Node(self.call.op, self.parent.read(), *self.call.args[1:], **self.call.kwargs)
        return self.call if self.index is None else Node(operator.getitem, self.call, self.index)

    def parent_with(self, part: Node) -> Node:
        """The parent's value once `part` is written through this view."""
        op, arguments, shape = self.call.op, list(self.call.args[1:]), self.parent.shape
        name = op.overloadpacket.__name__
        if name == "reshape":
            return reshape(part, shape)
        if name in ("t", "transpose", "swapaxes"):
            return Node(op, part, *arguments)
        if name == "permute":
            axes = [axis % len(shape) for axis in arguments[0]]
            return Node(op, part, sorted(range(len(axes)), key=axes.__getitem__))
        if name in ("select", "narrow"):
            axis = arguments[0] % len(shape)
            start = arguments[1] % shape[axis]
            if name == "narrow":
                return self._spliced(part, axis, start, start + arguments[2])
            part = reshape(part, (*shape[:axis], 1, *shape[axis + 1 :]))
            return self._spliced(part, axis, start, start + 1)
        if name == "slice":
            axis, start, stop, stride = arguments + [0, None, None, 1][len(arguments) :]
            start, stop, stride = slice(start, stop, stride).indices(shape[axis])
            if stride == 1:
                return self._spliced(part, axis, start, max(start, stop))
            name = "strided slice"
        raise ExportError(
            f"the module writes into a {name} of a tensor, which cannot be exported; "
            "build a new tensor instead, as with torch.cat"
        )

    def _spliced(self, part: Node, axis: int, start: int, stop: int) -> Node:
        whole, length = self.parent.read(), self.parent.shape[axis]
        before = [Node(aten.slice.Tensor, whole, axis, 0, start)] if start > 0 else []
        after = [Node(aten.slice.Tensor, whole, axis, stop, length)] if stop < length else []
        return Node(aten.cat.default, [*before, part, *after], axis)


@dataclass
class Region:
    """Memory as one tensor sees it: all of its own, or a view of another region."""

    shape: Shape
    value: Node
    view: View | None = None

    def read(self) -> Node:
        if self.view and self.view.is_stale():
            self.value = self.view.take_again()
        return self.value

    def write(self, value: Node) -> None:
        if self.view:
            self.view.parent.write(self.view.parent_with(value))
            self.view.take_again()
        self.value = value
