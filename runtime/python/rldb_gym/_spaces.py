"""Describes spaces as `rldb_env::Spec` has them, and puts their values into bytes."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np
from gymnasium import spaces

from rldb_gym._errors import Refusal

ARRAYS = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# Any other element type travels as float64.
SENT_AS_THEY_ARE = ("uint8", "float32", "float64")


def observation_parts(space: Any) -> dict[Any, Any]:
    """Each part by its index in an observation, which is None for the whole."""
    parts: dict[Any, Any] = {None: space}
    if isinstance(space, spaces.Dict):
        parts = dict(space.spaces)
    elif isinstance(space, spaces.Tuple):
        parts = dict(enumerate(space.spaces))
    if not parts or not all(isinstance(part, ARRAYS) for part in parts.values()):
        raise Refusal(
            f"the observation space {space} is not supported: use Gymnasium's Box, Discrete, "
            "MultiDiscrete or MultiBinary, or one Dict or Tuple of those"
        )
    return parts


def describe_observation(space: Any) -> list[dict[str, Any]]:
    return [
        {"key": None if key is None else str(key), "dtype": part.dtype.name, "shape": _shape(part)}
        for key, part in observation_parts(space).items()
    ]


def describe_action(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        choices = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low = np.zeros(space.shape) + getattr(space, "start", 0)
        high = low + choices - 1
    else:
        raise Refusal(
            f"the action space {space} is not supported: use Gymnasium's Box, Discrete, "
            "MultiDiscrete or MultiBinary"
        )
    return {
        "shape": _shape(space),
        "is_discrete": space.dtype.kind != "f",
        "low": _bounds(low),
        "high": _bounds(high),
    }


def mask_size(space: Any) -> int:
    """As sb3-contrib lays masks out: each choice of each element, end to end."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum())
    return 2 * math.prod(space.shape) if isinstance(space, spaces.MultiBinary) else 0


def observation_encoder(space: Any) -> Callable[[Any], bytes]:
    encoders = {key: _part_encoder(key, part) for key, part in observation_parts(space).items()}
    if None in encoders:
        return encoders[None]

    def encode(observation: Any) -> bytes:
        try:
            return b"".join([encoder(observation[key]) for key, encoder in encoders.items()])
        except (LookupError, TypeError):
            raise Refusal(
                f"the environment's observation lacks some of its space's parts, {list(encoders)}"
            ) from None

    return encode


def _part_encoder(key: Any, space: Any) -> Callable[[Any], bytes]:
    dtype, shape, asarray = space.dtype, space.shape, np.asarray
    is_widened = dtype.name not in SENT_AS_THEY_ARE
    name = "the environment's observation" + ("" if key is None else f" '{key}'")

    def encode(value: Any) -> bytes:
        try:
            array = asarray(value, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise Refusal(f"{name} is not an array of {dtype}: {error}") from None
        if value is None:
            raise Refusal(f"{name} is None")
        if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
            raise Refusal(f"{name} has shape {array.shape}, but its space has {shape}")
        return (array.astype(np.float64) if is_widened else array).tobytes()

    return encode


def _shape(space: Any) -> list[int]:
    return [int(size) for size in space.shape]


def _bounds(values: Any) -> list[float | None]:
    return [float(value) if math.isfinite(value) else None for value in np.ravel(values)]
