"""Refuses a module that holds a normaliser, or weights from a checkpoint, and acts without them.

The export of such a module matches PyTorch exactly, so no later check could notice.
"""

import re
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ._errors import ExportError, explained, some
from ._graph import Node
from ._observations import noise
from ._policy import Policy
from ._program import needed_for
from ._recorder import Recorder
from ._roles import is_mean, needed, words_of

# Some weights reach the action only by way of the state.
_STEPS = 3
# A normaliser that is called reads only some of what it stores.
_BOOKKEEPING = re.compile("count|tracked", re.IGNORECASE)
_SPREAD = re.compile("(var|std)[^.]*$", re.IGNORECASE)


class _Reader(Recorder):
    """Notes the values that go to Python, where they cannot be followed."""

    def __init__(self) -> None:
        super().__init__()
        self.escaped: list[Node] = []

    def refuse_if_varying(self, values: Any, how: str) -> None:
        tensors = [x for x in pytree.tree_leaves(values) if isinstance(x, torch.Tensor)]
        self.escaped += map(self.value_of, tensors)


def refuse_unused(policy: Policy, is_from_checkpoint: bool) -> None:
    """`policy` is a plain module's. Without a checkpoint, only statistics are held to this."""
    weights = _weights(policy.module)
    if not is_from_checkpoint and not any(map(is_mean, weights)):
        return
    with explained("the module fails as it runs"):
        used = _used(policy)
    acting = {word for key in used for word in words_of(key)}
    spare = [key for key in weights if key not in used and not _is_in_use(key, weights, used)]
    unused = needed(spare, weights, used, acting)
    # The batch normalisation of a target network or a decoder has a mean too, beside its weight.
    means = [key for key in unused if is_mean(key)]
    if means := [key for key in means if f"{key.rpartition('.')[0]}.weight" not in weights]:
        raise ExportError(
            f"the module holds a normaliser and never calls it: {some(means)} has no part in the "
            "action; apply it in forward, or take it out of the module if training did not use it"
        )
    if unused and is_from_checkpoint:
        raise ExportError(
            f"the module loads {some(unused)} from the checkpoint, and acts without them; use them "
            "in forward, or if the action does not need them, load the weights inside the factory"
        )


def _weights(caller: torch.nn.Module) -> dict[str, torch.Tensor]:
    saved = caller.module.state_dict(keep_vars=True).items()
    return {key: value for key, value in saved if isinstance(value, torch.Tensor) and value.numel()}


def _used(policy: Policy) -> set[str]:
    """The keys that lead to an action, and those that the module writes, which are its state."""
    module, reader, random = policy.fresh(), _Reader(), np.random.default_rng(0)
    steps = [[torch.from_numpy(x) for x in noise(policy.inputs, 1, random)] for _ in range(_STEPS)]
    before = {key: reader.value_of(value) for key, value in _weights(module).items()}
    with reader.watching():
        actions = [reader.value_of(module(*inputs)[0]) for inputs in steps]
    reached = set(needed_for([*actions, *reader.escaped]))
    after = {key: reader.value_of(value) for key, value in _weights(module).items()}
    return {key for key, node in before.items() if node in reached or after.get(key) is not node}


def _is_in_use(key: str, weights: dict[str, torch.Tensor], used: set[str]) -> bool:
    """Whether it belongs to a layer or a normaliser that is called."""
    owner, _, name = key.rpartition(".")
    siblings = [other for other in used if other.rpartition(".")[0] == owner]
    if not siblings:
        return False
    inside = [other for other in weights if other.startswith(f"{owner}.")]
    is_layer = bool(owner) and all(other.rpartition(".")[0] == owner for other in inside)
    if is_mean(key):
        return is_layer and any(map(is_mean, siblings))
    if _SPREAD.search(name) and any(map(is_mean, siblings)):
        return any(map(_SPREAD.search, siblings))
    return is_layer or (any(map(is_mean, siblings)) and bool(_BOOKKEEPING.search(name)))
