"""Finds the buffers and attributes that a module changes as it runs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ._errors import ExportError
from ._observations import noise
from ._policy import Policy

# A submodule's path, and an attribute's name.
Place = tuple[str, str]

_BOOKKEEPING = {*vars(torch.nn.Module()), "_flat_weights", "_flat_weight_refs"}
# rldb reads a role into these words, and would not pair `prev_obs_in` with `prev_obs_out`.
_MEANINGFUL = {"in", "ins", "input", "prev", "past", "initial", "act", "action", "actions"}
_MEANINGFUL |= {"out", "outs", "output", "next", "new", "present", "final"}


@dataclass(frozen=True, eq=False)
class Slot:
    """One tensor of state. An attribute can hold several, as an LSTM's `(h, c)` does."""

    place: Place
    leaf: int
    initial: torch.Tensor
    # It is None, or has no values, until the first step.
    is_lazy: bool
    # Outside the module it has one axis, which every backend takes.
    is_scalar: bool

    def read(self, module: torch.nn.Module) -> torch.Tensor:
        path, name = self.place
        tensor = pytree.tree_leaves(getattr(_submodule(module, path), name))[self.leaf]
        return tensor.reshape(1) if self.is_scalar else tensor

    def write(self, module: torch.nn.Module, tensor: torch.Tensor) -> None:
        path, name = self.place
        owner = _submodule(module, path)
        leaves, structure = pytree.tree_flatten(getattr(owner, name))
        tensor = tensor.reshape(()) if self.is_scalar else tensor
        is_parameter = isinstance(leaves[self.leaf], torch.nn.Parameter)
        leaves[self.leaf] = torch.nn.Parameter(tensor, False) if is_parameter else tensor
        setattr(owner, name, pytree.tree_unflatten(leaves, structure))


@dataclass(frozen=True)
class State:
    slots: list[Slot]
    # The first step sets something up, so it may compute otherwise than the rest.
    has_opening: bool


@dataclass(frozen=True)
class _Seen:
    """A value as it was at one moment. Holding it keeps a tensor's address from being reused."""

    value: Any
    copy: Any
    mark: Any

    @staticmethod
    def of(value: Any) -> "_Seen":
        if isinstance(value, torch.Tensor):
            return _Seen(value, value.detach().clone(), (value.data_ptr(), value._version))
        if isinstance(value, np.ndarray | np.generic):
            return _Seen(value, None, value.tobytes())
        return _Seen(value, None, repr(value) if isinstance(value, int | float | str) else None)

    def differs(self, other: "_Seen") -> bool:
        if self.mark != other.mark or self.copy is None:
            return bool(self.mark != other.mark)
        # A write through `.data` leaves no mark.
        return not torch.equal(self.copy.nan_to_num(), other.copy.nan_to_num())


def find_state(policy: Policy) -> State:
    module, random = policy.fresh(), np.random.default_rng(0)
    moments = [_snapshot(module)]
    for _ in range(3):
        module(*map(torch.from_numpy, noise(policy.inputs, 1, random)))
        moments.append(_snapshot(module))

    slots, has_opening = [], False
    for place, last in moments[-1].items():
        start, *later = (moment.get(place, []) for moment in moments)
        if any(len(leaves) != len(last) for leaves in later):
            raise _untraceable(place, "grows")
        for leaf, seen in enumerate(last):
            first = start[leaf] if len(start) == len(last) else _Seen.of(None)
            keeps_changing = any(leaves[leaf].differs(seen) for leaves in later)
            if not keeps_changing and not first.differs(seen):
                continue
            if seen.copy is not None:
                if any(getattr(s[leaf].copy, "shape", None) != seen.copy.shape for s in later):
                    raise _untraceable(place, "changes shape")
                slots.append(_slot(place, leaf, first.copy, seen.copy))
                has_opening |= slots[-1].is_lazy
            elif keeps_changing:
                raise _untraceable(place, "is not a tensor, and changes")
            else:
                has_opening = True
    return State(slots, has_opening)


def names_of(slots: Sequence[Slot], taken: Sequence[str]) -> list[str]:
    """The attributes' own names, numbered where they repeat."""
    stems = [_stem(slot.place[1]) for slot in slots]
    return [
        f"{stem}_{stems[:at].count(stem)}" if stems.count(stem) > 1 or stem in taken else stem
        for at, stem in enumerate(stems)
    ]


def _stem(attribute: str) -> str:
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", attribute)
    if words and _MEANINGFUL.isdisjoint(word.lower() for word in words):
        return re.sub(r"\W", "_", attribute, flags=re.ASCII).strip("_")
    return "".join(words).lower() + ("" if len(words) > 1 else "state")


def _slot(place: Place, leaf: int, first: torch.Tensor | None, later: torch.Tensor) -> Slot:
    is_lazy = first is None or (first.shape, first.dtype) != (later.shape, later.dtype)
    initial = torch.zeros_like(later) if is_lazy else first
    return Slot(place, leaf, torch.atleast_1d(initial), is_lazy, is_scalar=later.dim() == 0)


def _untraceable(place: Place, how: str) -> ExportError:
    return ExportError(
        f"the module's attribute '{place[1]}' {how} from step to step, which a graph cannot "
        "follow; keep state in tensors of a fixed shape"
    )


def _snapshot(module: torch.nn.Module) -> dict[Place, list[_Seen]]:
    return {
        (path, name): [_Seen.of(leaf) for leaf in pytree.tree_leaves(value)]
        for path, owner in module.named_modules()
        for name, value in _attributes(owner)
        if name not in _BOOKKEEPING
    }


def _attributes(module: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    if isinstance(module, torch.jit.ScriptModule):
        declared = torch._C.ConcreteModuleType.from_jit_type(module._c._type()).get_attributes()
        return ((name, module._c.getattr(name)) for name in sorted(declared))
    return iter({**module._parameters, **module._buffers, **vars(module)}.items())


def _submodule(module: torch.nn.Module, path: str) -> torch.nn.Module:
    return dict(module.named_modules())[path]
