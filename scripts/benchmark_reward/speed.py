"""Closed-loop steps a second, against Stable Baselines3 with one environment, in turns."""

import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from .commands import print_header, print_row, rldb

ROUNDS = 5
SB3_STEPS = 5000
# The agent, the environment that it runs in, rldb's steps and threads, and the target ratio.
CASES = [
    ("CartPole-v1", "CartPole-v1", 1_000_000, 1, 300),
    ("LunarLander-v2", "LunarLander-v3", 30_000, 1, 5),
    ("LunarLander-v2", "LunarLander-v3", 60_000, os.cpu_count(), 5),
]


def sb3_rate(path: Path, env_id: str) -> float:
    env = DummyVecEnv([lambda: gymnasium.make(env_id)])
    # The zoo's old files hold Gym's spaces, and schedules that this Python cannot read.
    replaced: dict[str, Any] = {"learning_rate": 0.0, "lr_schedule": None, "clip_range": 0.0}
    replaced |= {"observation_space": env.observation_space, "action_space": env.action_space}
    agent = PPO.load(path, device="cpu", custom_objects=replaced)
    observation = env.reset()
    began = time.perf_counter()
    for _ in range(SB3_STEPS):
        observation = env.step(agent.predict(observation, deterministic=True)[0])[0]
    return SB3_STEPS / (time.perf_counter() - began)


def main(zoo: Path) -> None:
    torch.set_num_threads(1)
    print_header("Zoo PPO", "Threads", "rldb", "SB3", "Ratio", "Target")
    for name, env_id, steps, threads, target in CASES:
        path = zoo / f"ppo/{name}_1/{name}.zip"
        ours, theirs = [], []
        for _ in range(ROUNDS):
            record = rldb("evaluate", path, "--n-timesteps", steps, "--threads", threads)[0]
            ours.append(record["steps_per_s"])
            theirs.append(sb3_rate(path, env_id))
        rates = statistics.median(ours), statistics.median(theirs)
        ratio = f"{rates[0] / rates[1]:.1f}"
        print_row(env_id, threads, *(f"{rate:,.0f}" for rate in rates), ratio, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
