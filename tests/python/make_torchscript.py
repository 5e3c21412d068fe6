"""Saves small modules as TorchScript, each with a golden file of PyTorch's own actions.

`python tests/python/make_torchscript.py FOLDER [NAME...]` saves them all, or the named ones.
Those in `tests/fixtures/torchscript` were made so.
"""

import copy
import io
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchscript_modules as modules
import torchscript_operations as operations
from torch import Tensor, nn

STEPS, EPISODE_STEPS = 12, 6
FORMS = ("scripted", "traced", "frozen")


@dataclass
class Case:
    module: nn.Module
    forms: tuple[str, ...] = FORMS
    # What the user has to say, if anything. A name that ends in `_in` is state.
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    call: Callable[..., Any] = lambda module, *inputs: module(*inputs)
    # Words of the refusal, if it is refused.
    refusal: str = ""


class Applied(nn.Module):
    def __init__(self, function: operations.Function) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def between_layers(inner: nn.Module) -> nn.Module:
    for name, values in inner.state_dict().items():
        if values.is_floating_point():
            values.uniform_(0.5 if name.endswith("var") else -1, 1)
    width = inner.eval()(torch.zeros(1, 12)).shape[1]
    return nn.Sequential(nn.Linear(6, 12), inner, nn.Linear(width, 3))


def cases() -> dict[str, Case]:
    torch.manual_seed(0)
    inner = operations.layers() | {f.__name__: Applied(f) for f in operations.FUNCTIONS}
    image = nn.Sequential(nn.Conv2d(2, 3, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(6, 3))
    scripted, untraced = ("scripted",), ("scripted", "frozen")
    parts: dict[str, tuple[int, ...]] = {"joints": (4,), "command": (2,)}
    carried = {"obs": (6,), "h_in": (2, 1, 3), "c_in": (2, 1, 3)}
    return {name: Case(between_layers(layer)) for name, layer in inner.items()} | {
        "image": Case(image, shapes={"observation": (2, 5, 4)}),
        "mlp": Case(modules.mlp()),
        "float64": Case(modules.mlp(torch.float64)),
        "blocks": Case(modules.Blocks()),
        "encoder": Case(modules.Encoder()),
        "frames": Case(modules.Frames()),
        "prefix": Case(modules.Prefix(), shapes={"observation": (6,)}),
        "single": Case(modules.Single(), untraced, call=lambda module, x: module(x[0])[None]),
        "discrete": Case(modules.Discrete(), untraced, call=lambda module, x: module(x)["actions"]),
        "lstm": Case(modules.Lstm()),
        "lstm_layers": Case(modules.Lstm(2)),
        "cells": Case(modules.Cells(), untraced),
        "sequence": Case(modules.Sequence()),
        "history": Case(modules.History(), scripted),
        "rolled": Case(modules.Rolled(), untraced),
        "explicit": Case(modules.Explicit(), shapes=carried),
        "two_inputs": Case(modules.TwoInputs(), shapes=parts),
        "keyed": Case(
            modules.Keyed(), untraced, parts, lambda m, *x: m(dict(zip(parts, x, strict=True)))
        ),
        "samples": Case(modules.Samples(), refusal="at random"),
        "branches": Case(modules.Branches(), scripted, refusal="a tensor's value"),
        "lazy": Case(modules.Lazy(), scripted, refusal="'last'"),
        "shared": Case(modules.Shared(), scripted, refusal="shares its memory"),
        "maybe_copied": Case(modules.MaybeCopied(), scripted, refusal="a view or a copy"),
    }


def saved(case: Case, form: str) -> bytes:
    module = copy.deepcopy(case.module)
    if form == "traced":
        shapes = (case.shapes or {"": (6,)}).items()
        inputs = tuple(torch.zeros(s if name.endswith("_in") else (1, *s)) for name, s in shapes)
        module = torch.jit.trace(module.eval(), inputs, check_trace=False)
        for name, values in case.module.state_dict().items():
            module.state_dict()[name].copy_(values)
    elif form == "frozen":
        module = torch.jit.freeze(torch.jit.script(module.eval()))
    else:
        module = torch.jit.script(module.train())
    whole, lean = io.BytesIO(), io.BytesIO()
    torch.jit.save(module, whole)
    # The debugging records hold PyTorch's source and this machine's paths.
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(lean, "w") as target:
        for name in source.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):
                member = zipfile.ZipInfo(name)
                target.writestr(member, source.read(name), source.getinfo(name).compress_type)
    return lean.getvalue()


def golden(case: Case, file: bytes) -> dict[str, Any]:
    """What the saved file does in PyTorch, given one observation at a time."""
    shapes = case.shapes or {"": (6,)}
    random = np.random.default_rng(0)
    rows = {
        name: (2 * random.standard_normal((STEPS, *shape))).astype(np.float32)
        for name, shape in shapes.items()
        if not name.endswith("_in")
    }
    starts, actions = np.arange(STEPS) % EPISODE_STEPS == 0, []
    for step in range(STEPS):
        if starts[step]:
            module = torch.jit.load(io.BytesIO(file)).eval()
            getattr(module, "reset", lambda: None)()
            state = [torch.zeros(shape) for name, shape in shapes.items() if name not in rows]
        result = case.call(
            module, *(torch.tensor(x[step : step + 1]) for x in rows.values()), *state
        )
        action, *rest = result if isinstance(result, tuple) else (result,)
        state = rest[: len(state)]
        actions.append(action[0].numpy().copy())
    keyed = {f"obs.{name}" if len(rows) > 1 else "observations": x for name, x in rows.items()}
    return keyed | {"actions": np.stack(actions), "episode_starts": starts}


def save_all(folder: Path, only: list[str]) -> Iterator[tuple[Path, Case]]:
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, case in cases().items():
            for form in case.forms:
                path = folder / f"{name}_{form}.pt"
                if only and path.stem not in only:
                    continue
                path.write_bytes(saved(case, form))
                if not case.refusal:
                    np.savez(path.with_suffix(".golden.npz"), **golden(case, path.read_bytes()))
                yield path, case


if __name__ == "__main__":
    for written, _ in save_all(Path(sys.argv[1]), sys.argv[2:]):
        print(written)
