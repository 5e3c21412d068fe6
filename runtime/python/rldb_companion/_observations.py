"""Made-up observations, ordinary and extreme."""

from collections.abc import Sequence

import numpy as np

from ._policy import MASKS, Array, Input

# One episode each, in units of an input's usual spread.
_ORDINARY = [0.0, 0.01, 0.1, 0.1, 0.3, 0.3, 0.3, 0.5, 0.5, 0.5, 1, 1, 1, 1, 1, 1, 2, 2]
_EXTREME = [5, 5, 10, 10, 30, 100, 100, 1e3, 1e4, 1e4]
# In these episodes all elements lean the same way.
_ONE_SIDED = [20, -20, 1e4, -1e4]

ORDINARY_EPISODES = len(_ORDINARY)
EPISODES = len(_ORDINARY + _EXTREME + _ONE_SIDED)


def noise(inputs: Sequence[Input], rows: int, random: np.random.Generator) -> list[Array]:
    return [_draw(port, rows, 1, random) for port in inputs]


def episodes(inputs: Sequence[Input], steps: int) -> list[Array]:
    """For each input, an array of [episode, step, ...]. The ordinary episodes come first."""
    random = np.random.default_rng(0)
    return [
        np.stack(
            [_draw(port, steps, scale, random) for scale in _ORDINARY]
            + [_draw_extreme(port, steps, scale, random) for scale in _EXTREME]
            + [_draw_one_sided(port, steps, scale, random) for scale in _ONE_SIDED]
        )
        for port in inputs
    ]


def _draw(port: Input, rows: int, scale: float, random: np.random.Generator) -> Array:
    shape = (rows, *port.shape)
    if port.name == MASKS and port.dtype == "bool":
        return random.random(shape) < 0.7
    if port.dtype != "float32":
        return random.integers(0, port.limit, shape).astype(port.dtype)
    return (port.centre + port.spread * scale * random.standard_normal(shape)).astype(np.float32)


def _draw_extreme(port: Input, rows: int, scale: float, random: np.random.Generator) -> Array:
    if port.dtype == "float32":
        return _draw(port, rows, scale, random)
    return _at_limits(port, random.random((rows, *port.shape)) < 0.5)


def _draw_one_sided(port: Input, rows: int, scale: float, random: np.random.Generator) -> Array:
    shape = (rows, *port.shape)
    if port.dtype != "float32":
        return _at_limits(port, np.full(shape, scale > 0))
    return (port.centre + port.spread * scale * random.uniform(0.5, 1, shape)).astype(np.float32)


def _at_limits(port: Input, is_high: Array) -> Array:
    # A golden file has no masks for its stress rows.
    is_high = is_high | (port.name == MASKS)
    return np.asarray(is_high * (np.asarray(port.limit) - 1), port.dtype)
