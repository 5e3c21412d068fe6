"""Loads a checkpoint into a module: all that the module has, and all that the action needs."""

import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ._errors import ExportError, explained, some
from ._roles import is_for_training, is_mean, modules_of, needed, words_of

_Table = Mapping[str, Any]

# What DataParallel and torch.compile put before every key.
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")
_STATISTICS = re.compile("norm|rms|running_mean|scaler", re.IGNORECASE)
_REMEDY = "make the module match, or load the weights inside the factory"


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


@dataclass(frozen=True)
class _Place:
    """Where a checkpoint has some of a module's weights."""

    table: str
    prefix: str
    # The table's key for each of the module's.
    keys: dict[str, str]

    def __str__(self) -> str:
        return f"{self.table}.{self.prefix}".strip(".")


def load_checkpoint(module: torch.nn.Module, path: Path, allow_code: bool) -> list[str]:
    """Returns warnings."""
    wanted = module.state_dict()
    tables = dict(_tables(read_pickle(path, allow_code), "", set()))
    if not any(tables.values()):
        raise ExportError(f"{path} holds no weights; save them with torch.save(m.state_dict(), f)")
    tables = {
        name: table if set(wanted) <= set(table) else _unwrapped(table)
        for name, table in tables.items()
    }
    places = _places(wanted, tables, path)
    weights = {own: tables[at.table][key] for at in places for own, key in at.keys.items()}
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip().rstrip(".")
        raise ExportError(f"{path} does not fit the module ({cause}); {_REMEDY}") from error

    main, loaded = places[0], {f"{at.table}.{key}" for at in places for key in at.keys.values()}
    # These are in every name, and so tell no part from another.
    acting = words_of(str(main)) | set.intersection(*map(words_of, wanted or [""]))
    table = tables[main.table]
    spare = [key for key in table if f"{main.table}.{key}" not in loaded]
    spare = [key for key in spare if isinstance(table[key], torch.Tensor)]
    left_out = needed(spare, table, main.keys.values(), acting)
    others = [name for name in tables if name not in {at.table for at in places}]
    others = [name for name in others if not _is_critics(name, tables, acting)]
    means = [key for key in left_out if is_mean(key)]
    means += [name for name in others if _is_left_out(tables[name], weights.values(), acting)]
    if means:
        raise ExportError(
            f"{path} has a normaliser that the module leaves out: it has no place for "
            f"{some(name or 'the mean at its top' for name in means)}; give the module buffers of "
            "the same names and apply them in forward, or load the weights inside the factory"
        )
    if left_out:
        raise ExportError(
            f"{path} does not fit the module, which has no place for {some(left_out)}; {_REMEDY}"
        )
    return [
        f"{path.name} also has '{name}', which was not loaded; if it normalises observations, "
        "the module has to do so too, or its actions are wrong"
        for name in others
        if _STATISTICS.search(name)
    ]


def _places(wanted: _Table, tables: Mapping[str, _Table], path: Path) -> list[_Place]:
    """The network's, and then that of each normaliser that was saved apart from it."""
    if whole := _place(wanted, "", tables, path):
        return [whole]
    owners = dict.fromkeys(modules_of(key)[-1] for key in wanted if is_mean(key) and "." in key)
    rest = {key: value for key, value in wanted.items() if not key.startswith(tuple(owners))}
    places = [_place(rest, "", tables, path) if owners and rest else None]
    acting = {name: table for name, table in tables.items() if not _is_critics(name, tables, set())}
    places += [_place(wanted, owner, acting, path) for owner in owners]
    found = [place for place in places if place]
    if len(found) < len(places):
        closest = set(max(tables.values(), key=lambda it: (len(set(wanted) & set(it)), len(it))))
        raise ExportError(
            f"{path} does not fit the module: it lacks {some(set(wanted) - closest)}, and the "
            f"module has no place for {some(closest - set(wanted))}; {_REMEDY}"
        )
    return found


def _place(wanted: _Table, owner: str, tables: Mapping[str, _Table], path: Path) -> _Place | None:
    """The one that has all the keys under `owner`, by whatever name it calls their module."""
    short = {key: key.removeprefix(owner) for key in wanted if key.startswith(owner)}
    first = next(iter(short.values()), "")
    places = [
        _Place(name, prefix, {own: prefix + key for own, key in short.items()})
        for name, table in tables.items()
        for prefix in (key.removesuffix(first) for key in table if key.endswith(first))
        if first and prefix[-1:] in ("", ".") and all(prefix + it in table for it in short.values())
    ]

    def has_the_shapes(place: _Place) -> bool:
        stored = tables[place.table]
        return all(_shape(stored[key]) == _shape(wanted[own]) for own, key in place.keys.items())

    # A critic's or a teacher's are taken only by a module that can be nothing else. Shapes come
    # second, or an actor of the wrong size would get the critic's weights.
    acting = [place for place in places if not is_for_training(str(place))]
    places = acting if acting or owner else places
    places = list(filter(has_the_shapes, places)) or places
    places = [it for it in places if len(tables[it.table]) == len(wanted) and not owner] or places
    if len(places) > 1:
        raise ExportError(
            f"{path} has several sets of weights that fit: {some(map(str, places))}; {_REMEDY}"
        )
    return places[0] if places else None


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def _is_critics(name: str, tables: Mapping[str, _Table], acting: set[str]) -> bool:
    # skrl 2 gives the critic the name that skrl 1 gave the actor.
    is_states = name == "state_preprocessor" and "observation_preprocessor" in tables
    return is_states or is_for_training(name, acting)


def _is_left_out(table: _Table, loaded: Iterable[Any], acting: set[str]) -> bool:
    """Whether it is a normaliser, and not a copy of one that was loaded."""
    # Another network's batch normalisation has means too.
    if any(key.endswith("weight") for key in table):
        return False
    held = [value.float().flatten() for value in loaded if isinstance(value, torch.Tensor)]
    return any(
        not any(torch.as_tensor(value).float().flatten().equal(other) for other in held)
        for key, value in table.items()
        if is_mean(key) and _shape(value) and not is_for_training(key, acting)
    )


def _tables(value: Any, name: str, seen: set[int]) -> Iterator[tuple[str, _Table]]:
    """Every mapping that may be a state dict, and an empty one for other statistics."""
    # A pickle can hold one container in any number of places, even in itself.
    is_new = id(value) not in seen
    seen.add(id(value))
    if isinstance(value, torch.nn.Module):
        yield name, value.state_dict()
    elif isinstance(value, Mapping):
        named = {key: inner for key, inner in value.items() if isinstance(key, str)}
        if any(isinstance(inner, torch.Tensor | np.ndarray) for inner in named.values()):
            yield name, named
        for key, inner in value.items() if is_new else ():
            inner_name = f"{name}.{key}".lstrip(".")
            if _STATISTICS.search(str(key)) and not isinstance(inner, torch.Tensor | None):
                yield inner_name, {}
            yield from _tables(inner, inner_name, seen)
    elif isinstance(value, tuple | list) and is_new:
        for at, inner in enumerate(value):
            yield from _tables(inner, f"{name}[{at}]", seen)
    elif "mean" in getattr(value, "__dict__", ()):
        # An object such as Gymnasium's RunningMeanStd.
        yield name, vars(value)


def _unwrapped(table: _Table) -> _Table:
    return {_WRAPPERS.sub("", key): value for key, value in table.items()}
