"""One step of a policy as a pure function: observations and state in, action and state out."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ._errors import ExportError
from ._graph import INPUT
from ._observations import noise
from ._policy import Policy, Shape
from ._program import UNREPEATABLE, Program, Recording, needed_for, single_precision
from ._recorder import Recorder
from ._state import Slot, find_state, names_of

_STARTED = "started"
_MOST_LAYOUTS = 8

# The batch axis of each slot, or None for a fixed batch of one.
_Layout = Sequence[int] | None


@dataclass(frozen=True)
class Port:
    name: str
    # At a batch size of one.
    shape: Shape
    dtype: torch.dtype
    batch_axis: int | None

    def zeros(self, batch_size: int) -> torch.Tensor:
        sizes = enumerate(self.shape)
        shape = [batch_size if axis == self.batch_axis else size for axis, size in sizes]
        return torch.zeros(shape, dtype=self.dtype)


class Step(torch.nn.Module):
    """Takes `observations + states`, and returns `results + states`. All state starts at zero."""

    def __init__(self, tracer: "Tracer", layout: _Layout, with_opening: bool) -> None:
        super().__init__()
        policy, slots = tracer.policy, tracer.slots
        self.program = tracer.program(layout, is_opening=False)
        self.opening = tracer.program(layout, is_opening=True) if with_opening else None
        self.is_dynamic = layout is not None
        rows = 0 if self.is_dynamic else None
        self.observations = [
            Port(port.name, (1, *port.shape), getattr(torch, port.dtype), rows)
            for port in policy.inputs
        ]
        self.results = [
            Port(name, tuple(values.shape), values.dtype, rows)
            for name, values in zip(("action", "scores"), tracer.results, strict=False)
        ]
        initial = [single_precision(slot.initial) for slot in slots]
        self.states = [
            Port(name, tuple(values.shape), values.dtype, layout[at] if layout else None)
            for at, (name, values) in enumerate(zip(tracer.names, initial, strict=True))
        ]
        self.initial = [values if values.any() else None for values in initial]
        self.marks_start = with_opening or any(values is not None for values in self.initial)
        if self.marks_start:
            self.states.append(Port(_STARTED, (1, 1), torch.float32, rows))

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if not self.marks_start:
            return tuple(self.program(*inputs))
        count, started = len(self.observations), inputs[-1]

        def choose(port: Port, later: torch.Tensor, first: torch.Tensor | None) -> torch.Tensor:
            if first is None:
                return later
            shape = [-1 if axis == port.batch_axis else 1 for axis in range(len(port.shape))]
            is_later = started.reshape(shape) > 0
            if port.dtype == torch.bool:
                # ONNX Runtime has no Where for these.
                return (is_later & later) | (~is_later & first)
            return torch.where(is_later, later, first)

        given = [*inputs[:count], *map(choose, self.states, inputs[count:], self.initial)]
        outputs = self.program(*given)
        if self.opening:
            outputs = map(choose, self.results + self.states, outputs, self.opening(*given))
        return (*outputs, started.clamp(min=1))


class Tracer:
    """Knows a policy's state, and records it with that state as inputs and outputs."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._random = np.random.default_rng(1)
        self._earlier_steps = itertools.cycle((1, 2))
        state = find_state(policy)
        self._has_opening = state.has_opening
        self.results = policy.fresh()(*self._observations(1))
        self.slots = state.slots
        self.slots = self._slots_that_matter()
        self.names = names_of(self.slots, [_STARTED])

    def has_memory(self) -> bool:
        return bool(self.slots) or self._has_opening

    def candidates(self) -> Iterator[Callable[[], Step]]:
        """Best first. Only a check can tell which of them gives the right actions."""
        layouts = itertools.product(*(_possible_batch_axes(slot) for slot in self.slots))
        for layout in (*itertools.islice(layouts, _MOST_LAYOUTS), None):
            yield partial(Step, self, layout, False)
            if self._has_opening:
                yield partial(Step, self, layout, True)

    def program(self, layout: _Layout, is_opening: bool) -> Program:
        sizes = (1, 1) if layout is None else (3, 5)
        return Program(*(self._record(size, layout, is_opening) for size in sizes))

    def _slots_that_matter(self) -> list[Slot]:
        """Without those that are written and never lead to an action."""
        outputs = self._record(1, None, is_opening=False).outputs
        results, states = outputs[: len(self.results)], outputs[len(self.results) :]
        used: set[int] = set()
        while True:
            nodes = needed_for([*results, *(states[at] for at in used)])
            read = {node.args[0] - len(self.policy.inputs) for node in nodes if node.op == INPUT}
            if (now := {at for at in read if at >= 0}) == used:
                return [self.slots[at] for at in sorted(used)]
            used = now

    def _observations(self, batch_size: int) -> list[torch.Tensor]:
        return [torch.from_numpy(x) for x in noise(self.policy.inputs, batch_size, self._random)]

    def _record(self, batch_size: int, layout: _Layout, is_opening: bool) -> Recording:
        module = self.policy.fresh()
        # Their number varies, so that state which was not found shows as a difference.
        for _ in range(0 if is_opening else next(self._earlier_steps)):
            module(*self._observations(1))
        inputs = self._observations(batch_size)
        states = [
            torch.cat([slot.initial] * batch_size, layout[at]) if layout else slot.initial.clone()
            for at, slot in enumerate(self.slots)
        ]
        shapes = [(batch_size, *values.shape[1:]) for values in self.results]
        shapes += [values.shape for values in states]

        recorder = Recorder()
        for position, values in enumerate(inputs + states):
            recorder.add_input(values, position)
        with recorder.watching():
            for slot, values in zip(self.slots, states, strict=True):
                if not (is_opening and slot.is_lazy):
                    slot.write(module, values)
            outputs = [*module(*inputs), *(slot.read(module) for slot in self.slots)]
        if [values.shape for values in outputs] != shapes:
            raise ExportError(UNREPEATABLE)
        return Recording(batch_size, [recorder.value_of(values) for values in outputs])


def _possible_batch_axes(slot: Slot) -> list[int]:
    if slot.is_scalar:
        return []
    axes = [axis for axis, size in enumerate(slot.initial.shape) if size == 1]
    # PyTorch's recurrent layers take [layers, batch, hidden].
    return sorted(axes, key=lambda axis: (slot.initial.dim(), axis) != (3, 1))
