"""Writes tests/fixtures/tiny_agents, the seeds that the importers are fuzzed from.

Each holds only what the action depends on, with its weights in PyTorch's older form, which has no
checksum. A million mutations of them take seconds.
"""

import functools
import io
import json
import pickle
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from d3rlpy import algos, models, preprocessing
from gymnasium import spaces
from sb3_contrib import QRDQN, RecurrentPPO
from stable_baselines3 import PPO, SAC

FOLDER = Path(__file__).parent.parent / "fixtures" / "tiny_agents"
NEEDED = ["policy_class", "policy_kwargs", "observation_space", "action_space", "use_sde"]
IDLE = ["value_net", "critic", "target", "optim"]


def env(observation: Any, action: Any) -> Any:
    made: Any = gymnasium.Env()
    made.observation_space, made.action_space = observation, action
    return made


def acting(named: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in named.items() if not any(i in name for i in IDLE)}


def legacy(weights: dict[str, Any]) -> bytes:
    saved = io.BytesIO()
    torch.save(weights, saved, _use_new_zipfile_serialization=False)
    return saved.getvalue()


def save_sb3(name: str, agent: Any) -> None:
    saved = io.BytesIO()
    agent.save(saved)
    whole = json.loads(zipfile.ZipFile(saved).read("data"))
    data = {key: whole[key] for key in NEEDED}
    for key, value in data.items():
        if isinstance(value, dict) and ":serialized:" in value:
            data[key] = {":serialized:": value[":serialized:"]}
    with zipfile.ZipFile(FOLDER / name, "w") as archive:
        archive.writestr(zipfile.ZipInfo("data"), json.dumps(data))
        archive.writestr(zipfile.ZipInfo("policy.pth"), legacy(acting(agent.policy.state_dict())))


def save_d3rlpy(name: str, config: Any, shape: tuple[int, ...], module: str) -> None:
    agent = config.create()
    agent.create_impl(shape, 2)
    with tempfile.NamedTemporaryFile() as file:
        agent.save(file.name)
        whole = pickle.loads(Path(file.name).read_bytes())
    weights = {module: dict(torch.load(io.BytesIO(whole["torch"]))[module])}
    saved = json.loads(whole["config"])
    parts = acting(saved["config"]["params"]).items()
    saved["config"]["params"] = {key: part for key, part in parts if isinstance(part, dict)}
    text = json.dumps(saved, separators=(",", ":"))
    (FOLDER / name).write_bytes(pickle.dumps({"torch": legacy(weights), "config": text}))


def main() -> None:
    box, two, flags = spaces.Box(-2, 2, (2,)), spaces.Discrete(2), spaces.MultiBinary(2)
    parts = env(spaces.Dict(a=flags, b=two), spaces.MultiDiscrete([2, 2]))
    elu = {"net_arch": [2], "activation_fn": functools.partial(torch.nn.ELU, alpha=0.5)}
    save_sb3("ppo.zip", PPO("MultiInputPolicy", parts, policy_kwargs=elu))
    cell = {"net_arch": [], "lstm_hidden_size": 1}
    save_sb3("lstm.zip", RecurrentPPO("MlpLstmPolicy", env(two, flags), policy_kwargs=cell))
    layer = {"net_arch": [2]}
    save_sb3("sac.zip", SAC("MlpPolicy", env(two, box), use_sde=True, policy_kwargs=layer))
    quantiles = {"net_arch": [], "n_quantiles": 2}
    save_sb3("qrdqn.zip", QRDQN("MlpPolicy", env(box, two), policy_kwargs=quantiles))

    iqn = algos.DQNConfig(
        encoder_factory=models.VectorEncoderFactory([2]),
        q_func_factory=models.IQNQFunctionFactory(n_greedy_quantiles=2, embed_size=2),
        observation_scaler=preprocessing.StandardObservationScaler(np.zeros(2), np.ones(2)),
    )
    save_d3rlpy("iqn.d3", iqn, (2,), "q_funcs")
    pixels = algos.BCConfig(
        encoder_factory=models.PixelEncoderFactory(filters=[[1, 2, 1]], feature_size=2),
        observation_scaler=preprocessing.PixelObservationScaler(),
        action_scaler=preprocessing.MinMaxActionScaler(-np.ones(2), 2 * np.ones(2)),
    )
    save_d3rlpy("pixels.d3", pixels, (1, 3, 3), "imitator")


if __name__ == "__main__":
    main()
