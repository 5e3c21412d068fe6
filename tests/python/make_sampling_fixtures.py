"""Writes `tests/fixtures/sampling`: agents with random weights, and their libraries' own samples.

No command exports a graph that samples, so `tests/e2e/sampling.rs` checks these through Rust.
"""

import shutil
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import test_d3rlpy
import torch
from d3rlpy import algos, load_learnable
from gymnasium.spaces import Box, Dict
from sb3_contrib import TQC, CrossQ, RecurrentPPO
from stable_baselines3 import A2C, PPO, SAC
from test_sb3_agents import ROWS, VECTOR, save

FOLDER = Path(__file__).parents[1] / "fixtures" / "sampling"
WIDE = Box(np.float32([-9, -2, -30]), np.float32([9, 4, 20]))

SB3_AGENTS = {
    "ppo_step": {"algo": PPO, "acts": Box(-2, 2, (2, 2))},
    "lstm_step": {"algo": RecurrentPPO, "policy": "MlpLstmPolicy", "lstm_hidden_size": 3},
    "sac_step": {"algo": SAC},
    "crossq_step": {"algo": CrossQ},
    "a2c_episode": {"algo": A2C, "use_sde": True, "full_std": False},
    "ppo_episode": {"algo": PPO, "use_sde": True, "use_expln": True, "squash_output": True},
    "tqc_episode": {
        "algo": TQC,
        "policy": "MultiInputPolicy",
        "observes": Dict({"joints": VECTOR, "goal": Box(-1, 1, (2,))}),
        "use_sde": True,
        "clip_mean": 0.3,
    },
}
D3RLPY_AGENTS = {"cql": algos.CQLConfig, "iql": algos.IQLConfig, "awac": algos.AWACConfig}


def with_draws(sample):
    """The result of `sample`, and the last standard normal values that PyTorch drew for it."""
    draws = []

    def draw(shape, dtype, device):
        draws.append(torch.randn(shape, dtype=dtype, device=device))
        return draws[-1]

    with mock.patch("torch.distributions.normal._standard_normal", draw):
        actions = sample()
    return {"actions": actions, "obs.action_noise": draws[-1].flatten(1).numpy()}


def write_sb3(name, settings, scratch):
    source, golden = save(scratch, **{"acts": WIDE, **settings})
    agent, arrays = settings["algo"].load(source), dict(np.load(golden))
    if "observations" in arrays:
        seen = arrays["obs.observation"] = arrays.pop("observations")
    else:
        seen = {key[4:]: values for key, values in arrays.items() if key.startswith("obs.")}
    if "episode_starts" in arrays:
        arrays["episode_starts"][:] = True
    if name == "sac_step":
        # Past both ends of the clamp.
        agent.actor.log_std.bias.data = torch.tensor([2.5, 0, -25])

    def sample():
        if agent.use_sde:
            getattr(agent, "actor", agent.policy).reset_noise(ROWS)
        return agent.predict(seen, deterministic=False)[0]

    np.savez_compressed(FOLDER / f"{name}.npz", **arrays | with_draws(sample))
    # Schedules are pickled with the paths of this machine.
    agent.save(source, exclude=["lr_schedule", "clip_range"])
    with (
        zipfile.ZipFile(source) as whole,
        zipfile.ZipFile(FOLDER / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as small,
    ):
        for member in ("data", "policy.pth", "_stable_baselines3_version"):
            small.writestr(member, whole.read(member))


def write_d3rlpy(name, config, scratch):
    small = test_d3rlpy.SMALL
    encoders = {"actor_encoder_factory": small, "critic_encoder_factory": small, "n_critics": 1}
    encoders |= {"value_encoder_factory": small} if name == "iql" else {}
    source, golden = test_d3rlpy.save(
        scratch, config(action_scaler=test_d3rlpy.TORQUES, **encoders)
    )
    model, rows = load_learnable(str(source)), np.load(golden)["observations"]
    arrays = {"obs.observation": rows} | with_draws(lambda: model.sample_action(rows))
    np.savez_compressed(FOLDER / f"{name}_step.npz", **arrays)
    shutil.copy(source, FOLDER / f"{name}_step.d3")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, settings in SB3_AGENTS.items():
            write_sb3(name, settings, Path(folder))
        for name, config in D3RLPY_AGENTS.items():
            write_d3rlpy(name, config, Path(folder))
