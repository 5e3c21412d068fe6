"""Agents of every shape, made by Stable Baselines3 itself, against its own `predict`."""

from functools import partial

import gymnasium
import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

ROWS = 24
VECTOR = Box(-3, 3, (5,))
TORQUES = Box(np.float32([-1, 0, 2]), np.float32([1, 4, 2.5]))
IMAGE = Box(0, 255, (36, 40, 3), np.uint8)
MIXED = Dict({"camera": IMAGE, "joints": VECTOR, "gear": Discrete(3), "a b/c": MultiBinary(2)})
SMALL_CNN = {"features_extractor_kwargs": {"features_dim": 8}}


class Spaces(gymnasium.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space


def save(folder, algo, policy="MlpPolicy", observes=VECTOR, acts=TORQUES, normalize=None, **kwargs):
    """Saves an agent with random weights, and its actions. Returns the two paths."""
    torch.manual_seed(0)
    observes.seed(0)
    random = np.random.default_rng(0)
    rows = [observes.sample() for _ in range(ROWS)]
    if isinstance(observes, Dict):
        raw = {key: np.stack([row[key] for row in rows]) for key in observes}
        golden = {f"obs.{key}": values for key, values in raw.items()}
    else:
        raw = np.stack(rows)
        golden = {"observations": raw}

    env = DummyVecEnv([lambda: Spaces(observes, acts)])
    seen = raw
    if normalize is not None:
        env = VecNormalize(env, clip_obs=1.5, **normalize)
        if isinstance(raw, dict):
            for key, moments in env.obs_rms.items():
                moments.update(raw[key])
        else:
            env.obs_rms.update(raw)
        env.save(folder / "agent.vecnormalize.pkl")
        seen = env.normalize_obs(raw)

    settings = {"use_sde": kwargs.pop("use_sde")} if "use_sde" in kwargs else {}
    if algo in (DQN, QRDQN, DDPG, TD3, SAC, TQC, CrossQ):
        settings["buffer_size"] = 8
    if policy != "LinearPolicy":
        kwargs.setdefault("net_arch", [7, 6])
    agent = algo(policy, env, policy_kwargs=kwargs, device="cpu", **settings)
    for name, tensor in agent.policy.state_dict().items():
        if name.endswith("ra_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.normal_(0, 1.2 / tensor[0].numel() ** 0.5 if tensor.dim() > 1 else 0.3)
    agent.save(folder / "agent.zip")

    if algo is RecurrentPPO:
        starts, state, actions = np.arange(ROWS) % 10 == 0, None, []
        for step in range(ROWS):
            row = (
                {k: v[[step]] for k, v in seen.items()} if isinstance(seen, dict) else seen[[step]]
            )
            action, state = agent.predict(row, state, starts[[step]], deterministic=True)
            actions.append(action[0])
        golden |= {"episode_starts": starts, "actions": np.stack(actions)}
    else:
        golden["actions"] = agent.predict(seen, deterministic=True)[0]
    if algo is MaskablePPO:
        masks = random.random((ROWS, agent.policy.action_net.out_features)) < 0.6
        masks[:, 1::2] |= ~masks[:, :-1:2]
        masked = agent.predict(seen, deterministic=True, action_masks=masks)[0]
        golden |= {"action_masks": masks, "masked_actions": masked}
    np.savez(folder / "golden.npz", **golden)
    return folder / "agent.zip", folder / "golden.npz"


AGENTS = {
    "multi-binary action": {"algo": PPO, "acts": MultiBinary(4)},
    "matrix action": {"algo": A2C, "observes": Box(-1, 1, (2, 3)), "acts": Box(-0.5, 0.5, (2, 2))},
    "unbounded above": {
        "algo": TRPO,
        "observes": Box(0, 9, (3,), np.int32),
        "acts": Box(-1, 99, (2,)),
    },
    "discrete observation": {"algo": DQN, "observes": Discrete(6), "acts": Discrete(3)},
    "no hidden layer": {"algo": PPO, "net_arch": []},
    "no hidden layer, off policy": {"algo": SAC, "net_arch": []},
    "image into an MLP": {"algo": PPO, "observes": IMAGE},
    "separate extractors": dict(
        algo=PPO, policy="CnnPolicy", observes=IMAGE, share_features_extractor=False, **SMALL_CNN
    ),
    "image left unscaled": dict(
        algo=TD3,
        policy="CnnPolicy",
        observes=Box(0, 1, (2, 36, 36)),
        normalize_images=False,
        **SMALL_CNN,
    ),
    "image and vectors": {"algo": SAC, "policy": "MultiInputPolicy", "observes": MIXED},
    "quantiles of image and vectors": {
        "algo": QRDQN,
        "policy": "MultiInputPolicy",
        "observes": MIXED,
        "acts": Discrete(9),
        "n_quantiles": 2,
        "net_arch": [],
    },
    "some keys normalised": {
        "algo": DDPG,
        "policy": "MultiInputPolicy",
        "observes": MIXED,
        "normalize": {"norm_obs_keys": ["joints"]},
    },
    "a sensor that hardly moves": {
        "algo": PPO,
        "observes": Box(np.float32([9.81, -1]), np.float32([9.8102, 1])),
        "normalize": {},
    },
    "gSDE without a clip": {"algo": TQC, "use_sde": True, "clip_mean": 0.0},
    "CrossQ with gSDE": {"algo": CrossQ, "use_sde": True, "batch_norm_eps": 0.1},
    "CrossQ without batch norm": {"algo": CrossQ, "batch_norm": False},
    "ARS unsquashed": {"algo": ARS, "squash_output": False, "with_bias": False},
    "ARS linear, squashed": {"algo": ARS, "policy": "LinearPolicy", "squash_output": True},
    "two LSTM layers": {
        "algo": RecurrentPPO,
        "policy": "MlpLstmPolicy",
        "lstm_hidden_size": 9,
        "n_lstm_layers": 2,
        "normalize": {},
    },
    "LSTM without bias on a dict": {
        "algo": RecurrentPPO,
        "policy": "MultiInputLstmPolicy",
        "observes": MIXED,
        "acts": MultiDiscrete([2, 3]),
        "lstm_hidden_size": 4,
        "lstm_kwargs": {"bias": False},
    },
    "masked multi-discrete": {"algo": MaskablePPO, "acts": MultiDiscrete([4, 2])},
    "keys named like a mask and like state": {
        "algo": MaskablePPO,
        "policy": "MultiInputPolicy",
        "observes": Dict({"action_mask": MultiBinary(4), "hidden_state": VECTOR}),
        "acts": Discrete(4),
    },
    "masked multi-binary": {"algo": MaskablePPO, "acts": MultiBinary(3)},
}

ACTIVATIONS = [
    *(nn.Identity, nn.Sigmoid, nn.SELU, nn.Softsign, nn.RReLU, nn.PReLU, nn.CELU, nn.SiLU, nn.Mish),
    *(nn.Softplus, nn.LogSigmoid, nn.Hardtanh, nn.ReLU6, nn.Hardsigmoid, nn.Hardswish),
    *(nn.Tanhshrink, nn.Softshrink, nn.Hardshrink),
    partial(nn.ELU, 0.3),
    partial(nn.CELU, alpha=2),
    partial(nn.GELU, approximate="tanh"),
    partial(nn.Softplus, beta=50, threshold=3),
    partial(nn.Threshold, 0.2, value=-1),
    partial(nn.ReLU, inplace=True),
]


@pytest.mark.parametrize("name", AGENTS)
def test_the_export_acts_as_predict_does(name, tmp_path, check_export):
    check_export(*save(tmp_path, **AGENTS[name]), "--algo", AGENTS[name]["algo"].__name__)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=repr)
def test_each_activation_is_reproduced(activation, tmp_path, check_export):
    wide = Box(-99, 99, (3,))
    check_export(
        *save(tmp_path, PPO, observes=Box(-9, 9, (5,)), acts=wide, activation_fn=activation)
    )


@pytest.mark.parametrize("opset", [11, 13, 18, 21])
def test_other_opsets_act_alike(opset, tmp_path, check_export):
    check_export(*save(tmp_path, **AGENTS["LSTM without bias on a dict"]), "--opset", opset)


def test_an_image_can_be_taken_channels_last(tmp_path, check_export):
    check_export(*save(tmp_path, **AGENTS["image and vectors"]), "--obs-shape", "camera=36,40,3")


@pytest.mark.parametrize("algo", [DQN, QRDQN])
def test_a_q_learner_keeps_its_exploration_rate(algo, tmp_path, check_export):
    source, golden = save(tmp_path, algo, acts=Discrete(9), net_arch=[])
    agent = algo.load(source)
    agent.exploration_rate = 0.04
    agent.save(source)
    check_export(source, golden)
    entries = onnx.load(tmp_path / "exported.onnx").metadata_props
    assert {entry.key: entry.value for entry in entries}["rldb.exploration_rate"] == "0.04"
