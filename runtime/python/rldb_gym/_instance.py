"""One environment of a batch: its episodes, and their outcomes as bytes."""

from __future__ import annotations

import math
import random
import struct
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from rldb_gym import _display, _making, _spaces
from rldb_gym._atari import Game
from rldb_gym._errors import Refusal

if TYPE_CHECKING:
    from rldb_gym._video import Video

# The reward, the flags and the mask's length.
pack_outcome = struct.Struct("<dBI").pack
TERMINATED, TRUNCATED, RESTARTED, REPORTS_SUCCESS, SUCCEEDED = 1, 2, 4, 8, 16
OLD_API = "as in the retired Gym; port it to Gymnasium, or wrap it with Shimmy"


class Instance:
    def __init__(self, maker: _making.Maker, atari: dict[str, Any] | None) -> None:
        self._maker, self._atari = maker, atari
        self._make()
        self._encode = _spaces.observation_encoder(self.env.observation_space)
        self._remembers = _making.remembers_episodes(self.env)
        self._steps_left: float = 0
        self._video: Video | None = None
        # Zero while masks are not sent.
        self.mask_size = 0

    def _make(self) -> None:
        self.env = self._maker.make()
        self._is_used = False
        self._game = Game(self.env, self._atari) if self._atari else None
        self._player, self._limit = _making.without_bookkeeping(self._game or self.env)
        self._step = self._player.step
        self._ask_masks = _find_method(self.env, "action_masks")

    def has_masks(self) -> bool:
        """Only a reset shows whether its info has them."""
        return self._ask_masks is not None or "action_mask" in self._begin(seed=0)[1]

    def reset(self, seed: int, video: Video | None) -> bytes:
        if self._video:
            self._video.discard()
        self._video = video
        observation, info = self._begin(seed)
        self._steps_left = self._limit or math.inf
        mask = self._mask(info) if self.mask_size else b""
        return pack_outcome(0.0, 0, len(mask)) + mask + self._encode(observation)

    def _begin(self, seed: int) -> tuple[Any, dict[str, Any]]:
        # For an environment that draws from these, and not from its own generator.
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if self._remembers and self._is_used:
            # The old one is not closed, since that would end pygame for the others.
            self._make()
        self._is_used = True
        try:
            outcome = self._player.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword argument 'seed'" not in str(error):
                raise
            raise Refusal(f"the environment's reset() takes no seed, {OLD_API}") from None
        if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], dict)):
            raise Refusal(f"the environment's reset() gave no (observation, info), {OLD_API}")
        return outcome

    def step(self, action: Any) -> bytes:
        """Each line here counts: a step of LunarLander takes only some tens of microseconds."""
        if not self._steps_left:
            raise Refusal("the environment was told to step outside an episode")
        outcome = self._step(action)
        try:
            observation, reward, terminated, truncated, info = outcome
        except (TypeError, ValueError):
            raise Refusal(
                "the environment's step() must give (observation, reward, terminated, truncated, "
                f"info), not four values {OLD_API}"
            ) from None
        self._steps_left -= 1
        flags = TERMINATED if terminated else 0
        if truncated or not self._steps_left:
            flags |= TRUNCATED
        if flags:
            self._steps_left = 0
        if info:
            success = info.get("is_success", info.get("success"))
            if success is not None:
                flags |= REPORTS_SUCCESS | (SUCCEEDED if success else 0)
        if self._game and self._game.restarted:
            flags |= RESTARTED
        mask = b""
        if self.mask_size:
            # An environment need not have masks for a state in which nobody acts.
            mask = self._mask(info) if self._steps_left else b"\1" * self.mask_size
        try:
            head = pack_outcome(reward, flags, len(mask))
        except (struct.error, TypeError):
            head = pack_outcome(_only_number(reward), flags, len(mask))
        answer = head + mask + self._encode(observation)
        if self._video:
            self._video.add(_display.draw(self.env if self._game else self._player))
            if not self._steps_left:
                self.finish_video()
        return answer

    def finish_video(self) -> None:
        if self._video:
            self._video.finish()
            self._video = None

    def _mask(self, info: dict[str, Any]) -> bytes:
        mask = self._ask_masks() if self._ask_masks else info.get("action_mask")
        if mask is None:
            raise Refusal("the environment gave no action mask for this step")
        rows = mask if isinstance(mask, (tuple, list)) else [mask]
        allowed = np.concatenate([np.ravel(row) for row in rows]).astype(bool)
        if allowed.size != self.mask_size:
            raise Refusal(
                f"the environment's action mask has {allowed.size} values, but its action space "
                f"has {self.mask_size} choices"
            )
        return allowed.tobytes()


def _find_method(env: Any, name: str) -> Callable[[], Any] | None:
    """From the outermost wrapper that has it. Gymnasium 1 does not pass attributes through."""
    while env is not None:
        if name in dir(env) and callable(getattr(env, name)):
            return getattr(env, name)  # type: ignore[no-any-return]
        env = vars(env).get("env")
    return None


def _only_number(reward: Any) -> float:
    try:
        return float(np.asarray(reward).item())
    except (TypeError, ValueError):
        raise Refusal(f"the environment's reward is not one number: {reward!r}") from None
