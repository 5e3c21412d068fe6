"""Has Stable Baselines3 load a zip, which runs the code in it."""

import base64
import importlib
import json
import re
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any

from stable_baselines3.common.save_util import json_to_data

from ._errors import ExportError, explained

# The module of a policy's base class, and the algorithms that use it. The first can load them all.
_FAMILIES = {
    "sb3_contrib.common.recurrent.policies": ("sb3_contrib.RecurrentPPO", "ppo_lstm"),
    "sb3_contrib.common.maskable.policies": ("sb3_contrib.MaskablePPO", "ppo_mask"),
    "sb3_contrib.qrdqn.policies": ("sb3_contrib.QRDQN",),
    "sb3_contrib.tqc.policies": ("sb3_contrib.TQC", "her"),
    "sb3_contrib.crossq.policies": ("sb3_contrib.CrossQ",),
    "sb3_contrib.ars.policies": ("sb3_contrib.ARS",),
    "stable_baselines3.dqn.policies": ("stable_baselines3.DQN", "her"),
    "stable_baselines3.sac.policies": ("stable_baselines3.SAC", "her"),
    "stable_baselines3.td3.policies": ("stable_baselines3.TD3", "ddpg", "her"),
    "stable_baselines3.common.policies": ("stable_baselines3.PPO", "a2c", "trpo"),
}
_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
# Stand-ins for what only training uses.
_TRAINING: dict[str, Any] = {
    "learning_rate": 0.0,
    "clip_range": 0.0,
    "clip_range_vf": None,
    "delta_std": 0.0,
    "n_envs": 1,
    "n_steps": 1,
    "buffer_size": 1,
    "train_freq": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "rollout_buffer_class": None,
    "rollout_buffer_kwargs": {},
}
_REMEDY = "export it where it was trained, or name that interpreter with --python"


def load_policy(path: Path, algo: str | None) -> Any:
    with explained(f"SB3 cannot load {path}", _REMEDY), warnings.catch_warnings():
        # SB3 would go on without a custom extractor that it cannot unpickle.
        warnings.filterwarnings("error", "Could not deserialize")
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
            has_info = "system_info.txt" in archive.namelist()
            _check_bytecode(data, archive.read("system_info.txt").decode() if has_info else "")
        policy_class = json_to_data(json.dumps({"class": data["policy_class"]}))["class"]
        loader, *others = next(
            _FAMILIES[base.__module__]
            for base in policy_class.__mro__
            if base.__module__ in _FAMILIES
        )
        package, name = loader.split(".")
        if algo and _plain(algo) not in map(_plain, (name, *others)):
            raise ExportError(f"{path} holds a {name} policy, not {algo}; leave out --algo")
        unused = {key: None for key in data if key not in _NEEDED and _pickle(data[key])}
        algorithm = getattr(importlib.import_module(package), name)
        return algorithm.load(path, device="cpu", custom_objects=unused | _TRAINING).policy


def _check_bytecode(data: dict[str, Any], system_info: str) -> None:
    """Another version's bytecode can crash the interpreter, or compute something else."""
    saved = re.search(r"Python: (\d+\.\d+)", system_info)
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    if saved and saved[1] != ours and any(b"CodeType" in _pickle(data.get(k)) for k in _NEEDED):
        raise ExportError(
            f"the zip holds bytecode of Python {saved[1]}, and this is Python {ours}; {_REMEDY}"
        )


def _pickle(entry: Any) -> bytes:
    return base64.b64decode(entry.get(":serialized:", "")) if isinstance(entry, dict) else b""


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
