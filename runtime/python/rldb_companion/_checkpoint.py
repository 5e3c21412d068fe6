"""Loads a checkpoint into a module: every weight, or none."""

import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from ._errors import ExportError, explained

# What DataParallel and torch.compile put before every key.
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")
_STATISTICS = re.compile("norm|rms|running_mean|scaler", re.IGNORECASE)


def read_pickle(path: Path, allow_code: bool) -> Any:
    with explained(f"{path} cannot be read as a PyTorch file"):
        try:
            return torch.load(path, map_location="cpu", weights_only=not allow_code)
        except pickle.UnpicklingError as error:
            if allow_code:
                raise
            named = re.search(r"GLOBAL (\S+)", str(error))
            if not named:
                raise ExportError(
                    f"{path} is not a PyTorch file of plain weights; if it is a pickle that you "
                    "trust, add --allow-code"
                ) from error
            raise ExportError(
                f"{path} holds more than weights ({named[1]}), and loading that can run any code; "
                "if you trust it, add --allow-code"
            ) from error


def load_checkpoint(module: torch.nn.Module, path: Path, allow_code: bool) -> list[str]:
    """Returns warnings."""
    wanted = set(module.state_dict())
    tables = dict(_tables(read_pickle(path, allow_code), "", set()))
    if not tables:
        raise ExportError(f"{path} holds no weights; save them with torch.save(m.state_dict(), f)")
    tables = {
        name: table if wanted == set(table) else _unwrapped(table) for name, table in tables.items()
    }
    fitting = [name for name, table in tables.items() if set(table) == wanted]
    remedy = "make the module match, or load the weights inside the factory"
    if len(fitting) > 1:
        raise ExportError(
            f"{path} has several sets of weights that fit: {_some(fitting)}; {remedy}"
        )
    if not fitting:
        closest = set(max(tables.values(), key=lambda table: len(wanted & set(table))))
        raise ExportError(
            f"{path} does not fit the module: it lacks {_some(wanted - closest)}, and the module "
            f"has no place for {_some(closest - wanted)}; {remedy}"
        )
    try:
        module.load_state_dict(tables[fitting[0]])
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip().rstrip(".")
        raise ExportError(f"{path} does not fit the module ({cause}); {remedy}") from error
    return [
        f"{path.name} also has '{name}', which was not loaded; if it normalises observations, "
        "the module has to do so too, or its actions are wrong"
        for name in tables
        if name != fitting[0] and _STATISTICS.search(name)
    ]


def _tables(value: Any, name: str, seen: set[int]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Every mapping that may be a state dict, and an empty one for other statistics."""
    # A pickle can hold one container in any number of places, even in itself.
    is_new = id(value) not in seen
    seen.add(id(value))
    if isinstance(value, torch.nn.Module):
        yield name, value.state_dict()
    elif isinstance(value, Mapping):
        if any(isinstance(k, str) and isinstance(v, torch.Tensor) for k, v in value.items()):
            yield name, value
        for key, inner in value.items() if is_new else ():
            inner_name = f"{name}.{key}".lstrip(".")
            if _STATISTICS.search(str(key)) and not isinstance(inner, torch.Tensor | None):
                yield inner_name, {}
            yield from _tables(inner, inner_name, seen)
    elif isinstance(value, tuple | list) and is_new:
        for at, inner in enumerate(value):
            yield from _tables(inner, f"{name}[{at}]", seen)


def _unwrapped(table: Mapping[str, Any]) -> Mapping[str, Any]:
    return {_WRAPPERS.sub("", str(key)): value for key, value in table.items()}


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - 4} more" if len(listed) > 4 else ""
    return ", ".join(listed[:4]) + more if listed else "nothing"
