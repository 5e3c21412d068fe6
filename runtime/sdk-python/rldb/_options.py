"""Keyword arguments to the keys and values that rldb.h lists."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

import numpy as np

# Of any other key only the last counts, so its list must stay one value.
REPEATED = ("backend_option", "obs_shape", "action_output", "scores_output", "state")


def text_of(value: object) -> str:
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, (list, tuple, np.ndarray)):
        return ",".join(map(str, np.ravel(value).tolist()))
    return str(int(value) if isinstance(value, bool) else value)


def values_of(key: str, value: object) -> Iterator[str]:
    """Several values repeat their key."""
    if isinstance(value, (bool, np.bool_)):
        yield "yes" if value else "no"
    elif isinstance(value, Mapping):
        yield from (f"{name}={text_of(inner)}" for name, inner in value.items())
    elif isinstance(value, (list, tuple)) and all(isinstance(item, str) for item in value):
        yield from value if key in REPEATED else [",".join(value)]
    elif value is not None:
        yield text_of(value)


def pairs_of(**options: object) -> list[tuple[str, str]]:
    return [(key, text) for key, value in options.items() for text in values_of(key, value)]
