"""Checks an export against the module that it came from."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ._formats import Runner
from ._observations import EPISODES, ORDINARY_EPISODES, episodes
from ._policy import MASKS, Array, Policy
from ._step import Step

# The default of `rldb verify`.
TOLERANCE = 1e-4
# Weights and inputs are nudged by about four float32 steps, to see what rounding does to an action.
_NUDGE = 5e-7
# A row is steady if nudges move it by less than this. Other rows get a multiple of their movement.
_STEADY = TOLERANCE / 2
_MARGIN = 10
_BATCH_SIZES = (1, 2, EPISODES)


@dataclass(frozen=True)
class Verdict:
    # Why it did not pass.
    fault: str | None
    max_abs_diff: float | None
    mean_abs_diff: float | None


class Trial:
    """The original's actions, one observation at a time. Arrays are [episode, step, ...]."""

    def __init__(self, policy: Policy, has_memory: bool) -> None:
        self._policy, self._has_memory = policy, has_memory
        self._inputs = episodes(policy.inputs, 24 if has_memory else 4)
        self._actions = self._play(policy, self._inputs)
        self._is_finite: Array = np.isfinite(np.abs(_by_row(self._actions)).max(axis=2))

        random = np.random.default_rng(0)
        movement = np.zeros(self._is_finite.shape)
        # With few actions in a row, chance can make one nudge look harmless.
        for _ in range(max(3, 8 // self._actions[0, 0].size)):
            inputs = [_nudged(values, random) for values in self._inputs]
            nudged = self._play(_with_nudged_weights(policy, random), inputs)
            movement = np.fmax(movement, self._differences(nudged).max(axis=2))
        if self._actions.dtype.kind == "f":
            movement = np.fmax(movement, _NUDGE * np.abs(_by_row(self._actions)).max(axis=2))
        self._is_steady = self._is_finite & (movement <= _STEADY)
        self._allowed = np.where(self._is_steady, TOLERANCE, _MARGIN * movement)

        self._kept = self._rows_kept(self._is_steady)
        self.warnings: list[str] = []
        if self._kept[:ORDINARY_EPISODES].mean() < 0.25:
            self._kept[:ORDINARY_EPISODES] = self._rows_kept(self._is_finite)[:ORDINARY_EPISODES]
            if (loosest := self._allowed[self._kept].max(initial=0)) > TOLERANCE:
                self.warnings.append(
                    f"float32 rounding alone moves these actions by more than {TOLERANCE:g}; "
                    f"give `rldb verify` --atol {loosest:.2g}"
                )

    def is_winnable(self) -> bool:
        return bool(self._is_finite.all())

    def judge(self, step: Step, run: Runner) -> Verdict:
        sizes = _BATCH_SIZES if step.is_dynamic else (1,)
        differences = np.stack([self._differences(self._replay(step, run, n)) for n in sizes])
        worst = differences.max(axis=3)
        is_wrong = ~np.isfinite(worst) | (worst > self._allowed)
        fault = None
        if not self.is_winnable():
            fault = f"PyTorch itself gives NaN or infinity {_where(~self._is_finite)}"
        elif is_wrong.any():
            fault = f"the export's actions are not PyTorch's {_where(is_wrong.any(axis=0))}"
        reported = differences[is_wrong | self._kept]
        if not reported.size or not np.isfinite(reported).all():
            return Verdict(fault, None, None)
        return Verdict(fault, float(reported.max()), float(reported.mean()))

    def golden(self) -> bytes:
        """An npz file for `rldb verify`, with the rows that rounding leaves alone."""
        is_first = np.indices(self._kept.shape)[1] == 0
        is_extreme = np.indices(self._kept.shape)[0] >= ORDINARY_EPISODES
        rows = self._kept & ~is_extreme
        stress = self._kept & is_extreme & (is_first | (not self._has_memory))
        arrays, actions_key = {}, "actions"
        for port, values in zip(self._policy.inputs, self._inputs, strict=True):
            if port.name == MASKS and port.dtype == "bool":
                arrays[MASKS], actions_key = values[rows], "masked_actions"
                continue
            key = "observations" if len(self._inputs) == 1 else f"obs.{port.name}"
            arrays |= {key: values[rows], f"stress_{key}": values[stress]}
        arrays |= {actions_key: self._actions[rows], "stress_actions": self._actions[stress]}
        if self._has_memory:
            arrays["episode_starts"] = is_first[rows]

        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for key, values in arrays.items():
                if stress.any() or not key.startswith("stress_"):
                    with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w") as member:
                        np.save(member, values)
        return file.getvalue()

    def _rows_kept(self, is_good: Array) -> Array:
        """With state, an episode ends at its first row that is left out."""
        return np.logical_and.accumulate(is_good, axis=1) if self._has_memory else is_good.copy()

    def _play(self, policy: Policy, inputs: Sequence[Array]) -> Array:
        module, actions = policy.fresh(), []
        for episode in zip(*inputs, strict=True):
            steps = zip(*episode, strict=True)
            actions.append([policy.reference(module, [x[None] for x in row])[0] for row in steps])
            module = policy.fresh() if self._has_memory else module
        return np.array(actions)

    def _replay(self, step: Step, run: Runner, batch_size: int) -> Array:
        actions = np.zeros_like(self._actions)
        for start in range(0, EPISODES, batch_size):
            batch = slice(start, start + batch_size)
            state = [port.zeros(batch_size).numpy() for port in step.states]
            for at in range(actions.shape[1]):
                action, *state = run([*(values[batch, at] for values in self._inputs), *state])
                if action.shape != actions[batch, at].shape:
                    raise ValueError(f"a batch of {batch_size} gives actions of {action.shape}")
                actions[batch, at] = action
        return actions

    def _differences(self, actions: Array) -> Array:
        return np.asarray(np.abs(_by_row(actions) - _by_row(self._actions)))


def _by_row(actions: Array) -> Array:
    return actions.reshape(*actions.shape[:2], -1).astype(np.float64)


def _nudged(values: Array, random: np.random.Generator) -> Array:
    if values.dtype.kind != "f":
        return values
    return np.asarray(values * (1 + _NUDGE * random.standard_normal(values.shape)), values.dtype)


def _with_nudged_weights(policy: Policy, random: np.random.Generator) -> Policy:
    module = policy.fresh()
    for weights in module.parameters():
        if weights.dtype == torch.float32:
            weights.copy_(torch.from_numpy(_nudged(weights.detach().numpy(), random)))
    return Policy(module, policy.inputs, policy.reference)


def _where(rows: Array) -> str:
    ordinary, extreme = rows[:ORDINARY_EPISODES], rows[ORDINARY_EPISODES:]
    return (
        f"on {ordinary.sum()} of {ordinary.size} ordinary observations "
        f"and {extreme.sum()} of {extreme.size} extreme ones"
    )
