"""Clips a policy's actions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike

from ._errors import ExportError
from ._observations import noise
from ._policy import Array, Policy


def clip(action: torch.Tensor, low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
    return torch.minimum(torch.maximum(action, low), high)


class _Clipped(torch.nn.Module):
    def __init__(self, module: torch.nn.Module, low: Array, high: Array) -> None:
        super().__init__()
        self.module = module
        self.low, self.high = torch.from_numpy(low), torch.from_numpy(high)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor]:
        return (clip(self.module(*inputs)[0], self.low, self.high),)


def clipped(policy: Policy, low: ArrayLike | None, high: ArrayLike | None) -> Policy:
    if low is None and high is None:
        return policy
    action = policy.reference(policy.fresh(), noise(policy.inputs, 1, np.random.default_rng(0)))[0]
    if action.dtype.kind != "f":
        raise ExportError("the actions are discrete, so they cannot be clipped; give no bounds")
    lows = _for_each_action(-np.inf if low is None else low, action, "low")
    highs = _for_each_action(np.inf if high is None else high, action, "high")
    if not np.all((lows <= highs) & (lows < np.inf) & (highs > -np.inf)):
        raise ExportError(f"no action lies between low {_text(lows)} and high {_text(highs)}")

    def reference(module: torch.nn.Module, inputs: Sequence[Array]) -> Array:
        return np.asarray(np.clip(policy.reference(module.module, inputs), lows, highs))

    return replace(
        policy,
        module=_Clipped(policy.module, lows, highs),
        reference=reference,
        built_in=[*policy.built_in, f"actions clipped from {_text(lows)} to {_text(highs)}"],
    )


def _for_each_action(bound: ArrayLike, action: Array, side: str) -> Array:
    values = np.array(bound, np.float32)
    if values.size not in (1, action.size):
        raise ExportError(
            f"the {side} bound has {values.size} values, but there are {action.size} actions; "
            "give one value, or one for each"
        )
    return np.resize(values, action.shape)


def _text(bound: Array) -> str:
    texts = [f"{value:g}" for value in bound.flat]
    return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"
