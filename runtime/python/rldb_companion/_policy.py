"""What every source is turned into before it is converted."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode

Array = NDArray[Any]
Shape = tuple[int, ...]

MASKS = "action_masks"


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape
    dtype: str = "float32"
    # Floats are usually `centre` give or take `spread`. Integers are below `limit`.
    centre: Array | float = 0.0
    spread: Array | float = 1.0
    limit: Array | int = 2


def call_module(module: torch.nn.Module, inputs: Sequence[Array]) -> Array:
    outputs = module(*(torch.from_numpy(values.copy()) for values in inputs))
    return np.array(outputs[0].numpy())


@dataclass
class Policy:
    """`module` takes a batch for each input, and returns `(action,)` or `(action, scores)`.

    It is never run itself, only copies of it, so that it stays at the start of an episode.
    """

    module: torch.nn.Module
    inputs: list[Input]
    # The actions that the export has to match, from a copy of `module`.
    reference: Callable[[torch.nn.Module, Sequence[Array]], Array] = call_module
    built_in: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)

    def fresh(self) -> torch.nn.Module:
        return copy_of(self.module)


class _CopyAnyTensor(TorchFunctionMode):
    """deepcopy refuses the tensors with a history that training leaves in attributes."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__:
            tensor = args[0]
            if not tensor.is_leaf or tensor.is_inference() or tensor.device.type != "cpu":
                return tensor.detach().to("cpu", copy=True)
        return func(*args, **(kwargs or {}))


def copy_of(module: torch.nn.Module) -> torch.nn.Module:
    with _CopyAnyTensor():
        return copy.deepcopy(module)
