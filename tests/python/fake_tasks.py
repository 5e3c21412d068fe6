"""A fake task of any spaces. It is apart from the tests so that the bridge need not load PyTorch."""

import copy

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

OBSERVATIONS = {
    "vector": Box(-3, 3, (5,)),
    "cell": Discrete(7),
    "image": Box(0, 255, (40, 48, 3), np.uint8),
    "dict": Dict([("z", Box(1, 9, (2, 3))), ("gear", Discrete(3)), ("a", Box(-3, 3, (6,)))]),
}
ACTIONS = {
    "torques": Box(np.float32([-1, 0]), np.float32([1, 4])),
    "choice": Discrete(4),
    "choices": MultiDiscrete([4, 2]),
    "switches": MultiBinary(3),
}


class Weighs(gymnasium.Env):
    """Episodes differ in length, and each element of each action has its own weight in the return."""

    def __init__(self, observes="vector", acts="torques", is_still=False):
        self.observation_space = copy.deepcopy(OBSERVATIONS[observes])
        self.action_space, self.is_still = ACTIONS[acts], is_still

    def reset(self, *, seed=None, options=None):
        super().reset(seed=0 if self.is_still else seed)
        self.observation_space.seed(int(self.np_random.integers(1 << 30)))
        self.steps_left = 1 if self.is_still else self.np_random.integers(4, 14)
        return self.observe(), {}

    def observe(self):
        self.barred = self.np_random.integers(4)
        return self.observation_space.sample()

    def step(self, action):
        reward = np.ravel(action) @ self.np_random.uniform(1, 2, np.size(action))
        self.steps_left -= 1
        return self.observe(), float(reward), self.steps_left == 0, False, {}

    def action_masks(self):
        count = self.action_space.n if self.action_space.shape == () else 6
        return np.arange(count) != self.barred
