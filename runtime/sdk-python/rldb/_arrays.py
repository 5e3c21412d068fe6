"""The slow path of `act`, for what is not yet a dense array of a usual type."""

from __future__ import annotations

import reprlib
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def numbers(values: ArrayLike, what: str) -> NDArray[Any]:
    try:
        array = np.asarray(values, order="C")
    except ValueError as error:
        raise ArgumentError(f"{what} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ArgumentError(f"{what} is not an array of real numbers: {reprlib.repr(values)}")
    usual = np.dtype(np.float64) if array.itemsize > 8 else array.dtype.newbyteorder("=")
    return array.astype(usual, copy=False)


def flags(mask: NDArray[Any]) -> NDArray[np.bool_]:
    """A mask that is added to logits has 0 where ours has 1, so it must not pass as one of ours."""
    if not ((mask == 0) | (mask == 1)).all():
        raise ArgumentError("a mask holds only 1 for an action that is allowed, and 0 for the rest")
    return mask.astype(bool)
