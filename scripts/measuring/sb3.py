"""Prints Stable Baselines3's steps a second with one environment. It runs in PyTorch's Python."""

import sys
import time
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

WARM_UP_STEPS = 200


def steps_per_s(path: str, env_id: str, steps: int) -> float:
    env = DummyVecEnv([lambda: gymnasium.make(env_id)])
    # The zoo's old files hold Gym's spaces, and schedules that this Python cannot read.
    replaced: dict[str, Any] = {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.0}
    replaced |= {"observation_space": env.observation_space, "action_space": env.action_space}
    agent = PPO.load(path, device="cpu", custom_objects=replaced)

    def play(steps: int) -> None:
        observation = env.reset()
        for _ in range(steps):
            observation = env.step(agent.predict(observation, deterministic=True)[0])[0]

    play(WARM_UP_STEPS)
    began = time.perf_counter()
    play(steps)
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(steps_per_s(sys.argv[1], sys.argv[2], int(sys.argv[3])))
