"""Exports a live PyTorch policy for rldb, and checks the export against it."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from numpy.typing import ArrayLike

from ._bounds import clipped
from ._convert import Report, convert, undisturbed
from ._errors import ExportError
from ._files import check_golden_is_ours, write_whole
from ._plain import plain_policy
from ._policy import Input
from ._unused import refuse_unused

__all__ = ["ExportError", "Report", "export"]


def export(
    module: torch.nn.Module,
    path: str | os.PathLike[str],
    *,
    obs_shape: int | Sequence[int] | Mapping[str, int | Sequence[int]],
    action_low: ArrayLike | None = None,
    action_high: ArrayLike | None = None,
    opset: int = 17,
) -> Report:
    """Writes `module` to `path`, and `<stem>.golden.npz` beside it for `rldb verify`.

    `path` ends in `.onnx`, or in `.pt` for TorchScript. `obs_shape` is the shape of one
    observation, or a shape for each named input. Actions are clipped to the bounds, which are one
    value or one for each action. The module's mode, device, weights and state stay as they are.

    If the check against the module fails, nothing is written, a RuntimeWarning is issued, and
    `passed` is false. Raises ExportError if the module cannot be exported, or if a file that rldb
    did not write has the golden file's name.
    """
    target = Path(path)
    if target.suffix not in (".onnx", ".pt"):
        raise ExportError(f"{target} must end in .onnx, or in .pt for TorchScript")
    if not isinstance(module, torch.nn.Module):
        raise ExportError(f"{type(module).__name__} is not a torch.nn.Module")
    golden = target.with_suffix(".golden.npz")
    check_golden_is_ours(golden)
    shapes = obs_shape if isinstance(obs_shape, Mapping) else {"observation": obs_shape}
    inputs = [Input(name, _sizes(shape)) for name, shape in shapes.items()]
    with undisturbed():
        policy = plain_policy(module, inputs)
        refuse_unused(policy, is_from_checkpoint=False)
        policy = clipped(policy, action_low, action_high)
        conversion = convert(policy, target.suffix == ".pt", opset)
    report = conversion.report
    if report.passed:
        write_whole(golden, conversion.golden)
        write_whole(target, conversion.model)
    else:
        warnings.warn(f"{target} was not written: {report.warnings[0]}", RuntimeWarning, 2)
    return report


def _sizes(shape: int | Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(map(int, shape)) if isinstance(shape, Sequence) else (int(shape),)
    if any(size < 1 for size in sizes):
        raise ExportError(f"{sizes} is not the shape of one observation; leave out the batch axis")
    return sizes
