"""The DQN way to play Atari, frame for frame as SB3's AtariWrapper inside a VecEnv.

An episode here is a whole game, and its rewards are all that SB3's Monitor would count.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rldb_gym._errors import Refusal

NOOP, FIRE, AFTER_FIRE = 0, 1, 2


class Game:
    def __init__(self, env: Any, settings: dict[str, Any]) -> None:
        self._env, self._base = env, env.unwrapped
        if not (hasattr(self._base, "ale") and env.observation_space.shape):
            raise Refusal(f"the Atari wrappers need an Atari game, not {type(self._base).__name__}")
        self._most_noops: int = settings["noop_max"]
        self._skip: int = max(settings["frame_skip"], 1)
        self._counts_lives: bool = settings["terminal_on_life_loss"]
        self._stickiness: float = settings["action_repeat_probability"]
        self._fires = "FIRE" in self._base.get_action_meanings()
        space = env.observation_space
        self._last_two = np.zeros((2, *space.shape), space.dtype)
        self._screen: Any = None
        self._held_action = NOOP
        self._lives = 0
        self._unpaid = 0.0
        self._terminated = self._truncated = False
        # A life was lost in the last step.
        self.restarted = False

    def reset(self, *, seed: int) -> tuple[Any, dict[str, Any]]:
        self._last_two[:] = 0
        self.restarted = False
        self._new_game(seed)
        self._fire()
        if self._is_over():
            raise Refusal("the Atari game ended before its first action; lower noop_max")
        return self._screen, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.restarted = self._act(action) and not self._is_over()
        if self.restarted:
            self._resume()
            self._fire()
            self.restarted = not self._is_over()
        reward, self._unpaid = self._unpaid, 0.0
        return self._screen, reward, self._terminated, self._truncated, {}

    def _is_over(self) -> bool:
        return self._terminated or self._truncated

    def _new_game(self, seed: int) -> None:
        self._screen, _ = self._env.reset(seed=seed)
        self._held_action, self._unpaid = NOOP, 0.0
        self._terminated = self._truncated = False
        if self._most_noops:
            for _ in range(self._base.np_random.integers(1, self._most_noops + 1)):
                if not self._is_over():
                    self._frame(NOOP)
        self._lives = self._base.ale.lives()

    def _fire(self) -> None:
        """Some games wait for the button at the start of each life."""
        for action in (FIRE, AFTER_FIRE) if self._fires else ():
            if self._act(action):
                screen = self._screen
                self._resume()
                self._screen = screen

    def _resume(self) -> None:
        self._act(NOOP)

    def _act(self, action: int) -> bool:
        """Holds an action for the skipped frames. Returns whether that cost a life."""
        if self._is_over():
            return False
        for left in reversed(range(self._skip)):
            self._frame(action)
            if left < 2:
                self._last_two[left] = self._screen
            if self._is_over():
                break
        if self._skip > 1:
            self._screen = np.maximum(*self._last_two)
        before, self._lives = self._lives, self._base.ale.lives()
        # Some games show no lives for a few frames before they end.
        return self._counts_lives and 0 < self._lives < before

    def _frame(self, action: int) -> None:
        if not self._stickiness or self._base.np_random.random() >= self._stickiness:
            self._held_action = action
        outcome = self._env.step(self._held_action)
        self._screen, reward, self._terminated, self._truncated, _ = outcome
        self._unpaid += float(reward)
