"""Opens what `rldb export` was given. Pickle runs only with the user's leave."""

import importlib
import os
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ._checkpoint import load_checkpoint, read_pickle
from ._errors import ExportError, explained
from ._exported import exported_policy
from ._plain import plain_policy
from ._policy import Input, Policy
from ._unused import refuse_unused


@dataclass(frozen=True)
class Source:
    # A path, or `module:factory`.
    name: str
    inputs: list[Input]
    checkpoint: Path | None
    vecnormalize: Path | None
    algo: str | None
    allow_code: bool


def load(source: Source) -> Policy:
    # Pickles and factories name the user's modules, as a script in this folder would.
    if source.allow_code:
        sys.path.append(os.getcwd())
    path = Path(source.name)
    if not path.is_file():
        if ":" not in source.name:
            raise ExportError(f"there is no file {path}; give a file, or module:factory")
        return _from_module(_from_factory(source.name), source, is_factory=True)

    members = _members(path)
    if {"data", "policy.pth"} <= members:
        _require_leave(source, "an SB3 zip")
        with explained("SB3 cannot be imported", "run `rldb install torch`"):
            from ._sb3 import sb3_policy
        _refuse("--checkpoint", source.checkpoint, "an SB3 zip")
        return sb3_policy(path, source.inputs, source.vecnormalize, source.algo)
    if members & {"archive_format", "serialized_exported_program.json"}:
        _require_leave(source, "a torch.export file")
        _refuse("--checkpoint", source.checkpoint, "a torch.export file")
        _refuse("--vecnormalize or --algo", source.vecnormalize or source.algo, "this file")
        return exported_policy(path, source.inputs)
    if "constants.pkl" in members:
        remedy = f"it needs PyTorch 2.8, and this is {torch.__version__}; run `rldb install torch`"
        with explained(f"{path} cannot be loaded", "" if hasattr(torch.jit, "load") else remedy):
            module = torch.jit.load(path, map_location="cpu")
        _start_an_episode(module)
    else:
        module = read_pickle(path, source.allow_code)
        if not isinstance(module, torch.nn.Module):
            raise ExportError(
                f"{path} holds weights, but not the code that uses them; name a function that "
                f"builds the module, as in `rldb export my_policy.py:build --checkpoint {path}`"
            )
    return _from_module(module, source, is_factory=False)


def _start_an_episode(script: torch.nn.Module) -> None:
    """Calls the methods that rldb's own reader calls, so that both give the same actions."""
    for part in ("", "_memory", "_state", "_states", "_hidden_state", "_hidden_states"):
        method: Any = getattr(script, f"reset{part}", None)
        schema = getattr(method, "schema", None)
        if schema and all(argument.has_default_value() for argument in schema.arguments[1:]):
            with explained(f"its method reset{part} fails"), torch.no_grad():
                method()


def _from_module(module: torch.nn.Module, source: Source, is_factory: bool) -> Policy:
    _refuse("--vecnormalize or --algo", source.vecnormalize or source.algo, "a plain module")
    warnings = []
    if source.checkpoint:
        warnings = load_checkpoint(module, source.checkpoint, source.allow_code)
    elif is_factory and any(True for _ in module.parameters()):
        warnings = ["there is no --checkpoint, so the weights are whatever the factory gave"]
    policy = plain_policy(module, source.inputs)
    # TorchScript is a finished policy, and is exported as it acts.
    if source.checkpoint or not isinstance(module, torch.jit.ScriptModule):
        refuse_unused(policy, is_from_checkpoint=bool(source.checkpoint))
    policy.warnings += warnings
    return policy


def _from_factory(name: str) -> torch.nn.Module:
    where, _, attribute = name.rpartition(":")
    sys.path.insert(0, os.getcwd())
    file = Path(where) if where.endswith(".py") else None
    if file:
        if not file.is_file():
            raise ExportError(f"there is no file {file}")
        sys.path.insert(0, str(file.resolve().parent))
    with explained(f"{where} cannot be imported", "--python names the interpreter to use"):
        found = importlib.import_module(file.stem if file else where)
    if file and not file.samefile(getattr(found, "__file__", None) or os.devnull):
        raise ExportError(f"{file} has the name of another Python module; rename it")
    factory = found
    for part in attribute.split("."):
        if not hasattr(factory, part):
            raise ExportError(f"{where} has nothing named '{attribute}'")
        factory = getattr(factory, part)
    with explained(f"{name} fails", "it is called without arguments"), torch.enable_grad():
        module = factory if isinstance(factory, torch.nn.Module) else factory()  # type: ignore[operator]
    if not isinstance(module, torch.nn.Module):
        raise ExportError(f"{name} gives {type(module).__name__}, not a torch.nn.Module")
    return module


def _members(path: Path) -> set[str]:
    """The names of the files at the top of a zip, or in its top folder."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.split("/", 1)[-1] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return set()


def _require_leave(source: Source, kind: str) -> None:
    if not source.allow_code:
        raise ExportError(
            f"{source.name} is {kind}, and loading it in Python runs whatever code it holds; "
            "if you trust it, add --allow-code"
        )


def _refuse(flags: str, value: object, kind: str) -> None:
    if value:
        raise ExportError(f"{flags} does not apply to {kind}")
