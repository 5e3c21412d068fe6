"""Converts a policy, and checks the result."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import torch

from . import _formats as formats
from ._errors import ExportError, explained
from ._policy import Policy
from ._step import Step, Tracer
from ._trial import Trial


@dataclass(frozen=True, kw_only=True)
class Report:
    """How an export compares with PyTorch.

    The differences cover the rows of the golden file and any row that failed. They are None if an
    action was not finite.
    """

    passed: bool
    max_abs_diff: float | None
    mean_abs_diff: float | None
    built_in: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Conversion:
    model: bytes
    golden: bytes
    report: Report


@contextmanager
def undisturbed() -> Iterator[None]:
    """The settings that a conversion needs. The caller's own, random numbers included, return."""
    distribution = torch.distributions.Distribution
    validates = distribution._validate_args
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.jit.optimized_execution(False),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        # Validation branches on values.
        distribution.set_default_validate_args(False)
        try:
            yield
        finally:
            distribution.set_default_validate_args(validates)


def convert(policy: Policy, to_torchscript: bool, opset: int) -> Conversion:
    if not hasattr(torch.jit, "trace"):
        raise ExportError(
            f"PyTorch {torch.__version__} has no TorchScript, which exports need; "
            "run `rldb install torch`, or install torch 2.8"
        )
    if opset not in formats.OPSETS:
        low, high = formats.OPSETS[0], formats.OPSETS[-1]
        raise ExportError(f"PyTorch policies take an opset from {low} to {high}, not {opset}")
    if taken := {"action", "scores"} & {port.name for port in policy.inputs}:
        raise ExportError(f"an observation is named '{taken.pop()}', as an output is; rename it")
    with explained("the module fails as it runs"):
        tracer = Tracer(policy)
        trial = Trial(policy, tracer.has_memory())

    def attempt(candidate: Callable[[], Step]) -> Conversion:
        with explained("the module cannot be traced"):
            step = candidate()
        built_in = [*policy.built_in, *_state_notes(step)]
        with explained("the export does not run"):
            if to_torchscript:
                model = formats.to_torchscript(step)
                verdict = trial.judge(step, formats.torchscript_runner(model))
            else:
                metadata = {
                    "rldb.source": "PyTorch",
                    **policy.metadata,
                    "rldb.built_in": json.dumps(built_in),
                }
                model = formats.to_onnx(step, opset, metadata)
                verdict = trial.judge(step, formats.onnx_runner(model, step))
        faults = [f"{verdict.fault}; do not use this export"] if verdict.fault else []
        report = Report(
            passed=not faults,
            max_abs_diff=verdict.max_abs_diff,
            mean_abs_diff=verdict.mean_abs_diff,
            built_in=tuple(built_in),
            warnings=tuple(faults or [*policy.warnings, *_cautions(step), *trial.warnings]),
        )
        return Conversion(model, trial.golden(), report)

    *better, last = tracer.candidates()
    for candidate in better if trial.is_winnable() else []:
        with suppress(ExportError):
            if (conversion := attempt(candidate)).report.passed:
                return conversion
    return attempt(last)


def _state_notes(step: Step) -> list[str]:
    return [f"state: {', '.join(port.name for port in step.states)}"] if step.states else []


def _cautions(step: Step) -> Iterator[str]:
    if not step.is_dynamic:
        yield "the batch size is fixed at 1: the module does not treat a batch as separate rows"
    if step.program.is_narrowed:
        yield "the module computes in float64, and the export in float32"
    preset = [
        port.name for port, x in zip(step.states, step.initial, strict=False) if x is not None
    ]
    if preset:
        yield (
            f"each episode starts from the values now in {', '.join(preset)}, which are not zero; "
            "if they are left over from a run, reset the module before saving or exporting it"
        )
