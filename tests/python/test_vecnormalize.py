"""What rldb makes of the zips and statistics that Stable Baselines3 saves in real training."""

import json
import shutil
import subprocess
from pathlib import Path

import gymnasium
import pytest
from sb3_contrib import ARS
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

SETTINGS = {PPO: {"n_steps": 64, "n_epochs": 1}, SAC: {"learning_starts": 999}, ARS: {"n_delta": 1}}


def train(algorithm, folder, seed, normalised=True):
    env = DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")])
    env = VecNormalize(env) if normalised else env
    agent = algorithm("MlpPolicy", env, seed=seed, device="cpu", **SETTINGS[algorithm])
    agent.learn(448, CheckpointCallback(300, f"{folder}/checkpoints", save_vecnormalize=True))
    agent.save(f"{folder}/agent.zip")
    if normalised:
        env.save(f"{folder}/vecnormalize.pkl")


def outcome(agent):
    command = ["rldb", "export", agent, "--output", "out.onnx"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        assert "--vecnormalize" in done.stderr
        return "refused"
    return "doubted" if json.loads(done.stdout)["warnings"] else "taken"


@pytest.mark.parametrize(
    ("algorithm", "own", "foreign"),
    [(PPO, "taken", "doubted"), (SAC, "taken", "refused"), (ARS, "doubted", "doubted")],
)
def test_lost_or_swapped_statistics_never_go_unnoticed(
    algorithm, own, foreign, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    train(algorithm, "own", seed=0)
    train(algorithm, "other", seed=1)
    train(algorithm, "raw", seed=0, normalised=False)
    assert (outcome("own/agent.zip"), outcome("raw/agent.zip")) == (own, "taken")
    for checkpoint in Path("own/checkpoints").glob("*.zip"):
        assert outcome(checkpoint) != "refused"
    for folder, expected in (("own", foreign), ("raw", "refused")):
        shutil.copy("other/vecnormalize.pkl", folder)
        assert outcome(f"{folder}/agent.zip") == expected
    Path("own/vecnormalize.pkl").unlink()
    assert outcome("own/agent.zip") != "taken"
