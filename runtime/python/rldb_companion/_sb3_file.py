"""Has Stable Baselines3 load a zip, which runs the code in it."""

import base64
import importlib.util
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


def load_policy(path: Path, algo: str | None) -> tuple[Any, str]:
    """The policy, and the version of SB3 that saved it, if the zip says."""
    with explained(f"SB3 cannot load {path}", _REMEDY), warnings.catch_warnings():
        # SB3 would go on without a custom extractor that it cannot unpickle.
        warnings.filterwarnings("error", "Could not deserialize")
        with zipfile.ZipFile(path) as archive:
            text, system_info, version = (
                archive.read(name).decode() if name in archive.namelist() else ""
                for name in ("data", "system_info.txt", "_stable_baselines3_version")
            )
        data = json.loads(text)
        _check_bytecode(data, system_info)
        _check_gym(data)
        policy_class = json_to_data(json.dumps({"class": data["policy_class"]}))["class"]
        loader, *others = next(
            _FAMILIES[base.__module__]
            for base in policy_class.__mro__
            if base.__module__ in _FAMILIES
        )
        package, name = loader.split(".")
        if algo and _plain(algo) not in map(_plain, (name, *others)):
            raise ExportError(f"{path} holds a {name} policy, not {algo}; leave out --algo")
        unused = {key: None for key in data if key not in _NEEDED and _is_object(data[key])}
        algorithm = getattr(importlib.import_module(package), name)
        model = algorithm.load(path, device="cpu", custom_objects=unused | _TRAINING)
        return model.policy, version.strip()


def _check_gym(data: dict[str, Any]) -> None:
    is_old = "'gym.spaces" in data["observation_space"][":type:"]
    if is_old and not all(map(importlib.util.find_spec, ("gym", "shimmy"))):
        raise ExportError(
            "the zip was saved with the old gym package; "
            f"run `{sys.executable} -m pip install gym shimmy`"
        )


def _check_bytecode(data: dict[str, Any], system_info: str) -> None:
    """Another version's bytecode can crash the interpreter, or compute something else."""
    saved = re.search(r"Python: (\d+\.\d+)", system_info)
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    if saved and saved[1] != ours and any(b"CodeType" in _pickle(data.get(k)) for k in _NEEDED):
        raise ExportError(
            f"the zip holds bytecode of Python {saved[1]}, and this is Python {ours}; {_REMEDY}"
        )


def _is_object(entry: Any) -> bool:
    """Such as a schedule or a buffer, which may not load here."""
    return bool(_pickle(entry)) and not re.search(r"numpy\.(float|int)", entry[":type:"])


def _pickle(entry: Any) -> bytes:
    return base64.b64decode(entry.get(":serialized:", "")) if isinstance(entry, dict) else b""


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
