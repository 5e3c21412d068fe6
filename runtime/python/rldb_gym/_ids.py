"""Finds what an environment's id means in the Gymnasium that is installed."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import importlib.util
import io
import re
import sys
from typing import Any

import gymnasium

from rldb_gym._errors import Refusal

ATARI = r"ALE/.*|\w+(NoFrameskip|Deterministic|-ram\w*)-v[04]"
# Patterns of ids, the module that registers them, and its name for pip if rldb cannot install it.
FAMILIES = (
    (ATARI, "ale_py", None),
    (
        r"(Fetch|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze|FrankaKitchen).*",
        "gymnasium_robotics",
        None,
    ),
    (r".*Bullet.*Env-v\d+", "pybullet_envs_gymnasium", "pybullet-envs-gymnasium"),
    (r"(MiniGrid|BabyAI)-.*", "minigrid", "minigrid"),
    (r"Panda\w+-v\d+", "panda_gym", "panda-gym"),
    (
        r"(highway|parking|merge|roundabout|intersection|racetrack)\b.*",
        "highway_env",
        "highway-env",
    ),
)
# These keep their spaces from one version to the next. Any other id must be registered as it is.
SUCCEEDED = (
    r"LunarLander(Continuous)?|BipedalWalker(Hardcore)?|CarRacing|Taxi|CliffWalking|Blackjack"
    r"|FrozenLake(8x8)?|Pendulum|Fetch\w+|Hand(Reach|Manipulate)\w*"
)
MUJOCO = (
    r"Ant|HalfCheetah|Hopper|Humanoid(Standup)?|Inverted(Double)?Pendulum|Pusher|Reacher|Swimmer"
    r"|Walker2d"
)


def resolve(env_id: str) -> tuple[str, dict[str, Any], str | None]:
    """Returns the id to make, arguments that keep it like the one asked for, and a warning."""
    module, _, env_id = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    if env_id not in gymnasium.registry:
        register_family(env_id)
    name, version = _split(env_id)
    versions = sorted(v for n, v in map(_split, gymnasium.registry) if n == name and v is not None)
    if version is None and versions and env_id not in gymnasium.registry:
        latest = f"{name}-v{versions[-1]}"
        return latest, {}, f"{env_id} has no version; running {latest}"
    later = [f"{name}-v{v}" for v in versions if version is not None and v > version]
    successors = [successor for successor in later if _can_make(successor)]
    if _can_make(env_id):
        return env_id, {}, None
    if not successors or not re.fullmatch(f"{SUCCEEDED}|{MUJOCO}", name):
        if env_id in gymnasium.registry:
            return env_id, {}, None
        raise Refusal(_unknown(env_id, [f"{name}-v{v}" for v in versions]))
    successor = successors[0]
    # Ant-v4 leaves out the contact forces that the others observe.
    kwargs = {"use_contact_forces": True} if successor == "Ant-v4" else {}
    warning = (
        f"Gymnasium {gymnasium.__version__} cannot make {env_id}; running its successor "
        f"{successor}, whose returns may differ"
    )
    return successor, kwargs, warning


def register_family(env_id: str) -> None:
    for pattern, module, package in FAMILIES:
        if re.fullmatch(pattern, env_id):
            if package and not importlib.util.find_spec(module):
                raise Refusal(
                    f"{env_id} needs the package {package}; run `{sys.executable} -m pip install "
                    f"{package}`, or name another interpreter with --python"
                )
            return _import_quietly(module)
    # Such as Pong-v4, which only ale_py can tell from a typing error.
    if re.fullmatch(r"[A-Z]\w+-v[04]", env_id) and importlib.util.find_spec("ale_py"):
        _import_quietly("ale_py")


def _import_quietly(module: str) -> None:
    with contextlib.redirect_stderr(io.StringIO()):
        imported = importlib.import_module(module)
    # Otherwise the first game prints a banner.
    if module == "ale_py":
        imported.ALEInterface.setLoggerMode(imported.LoggerMode.Error)


def _split(env_id: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(.+)-v(\d+)", env_id)
    return (match[1], int(match[2])) if match else (env_id, None)


def _can_make(env_id: str) -> bool:
    """Some ids stay registered, though they only raise or need the retired mujoco-py."""
    if env_id not in gymnasium.registry:
        return False
    name, version = _split(env_id)
    entry_point = gymnasium.registry[env_id].entry_point
    is_old_mujoco = re.fullmatch(MUJOCO, name) and version in (2, 3)
    if is_old_mujoco or "MujocoPy" in str(entry_point):
        return isinstance(entry_point, str) and bool(importlib.util.find_spec("mujoco_py"))
    if env_id == "Pusher-v4":
        return str(importlib.import_module("mujoco").__version__).startswith("2.")
    return True


def _unknown(env_id: str, other_versions: list[str]) -> str:
    similar = other_versions or difflib.get_close_matches(env_id, list(gymnasium.registry), 3, 0.7)
    hint = f"did you mean {' or '.join(similar)}? " if similar else ""
    return (
        f"Gymnasium {gymnasium.__version__} in {sys.executable} has no environment '{env_id}'; "
        f"{hint}for one of your own, write MODULE:{env_id} with the module that registers it, "
        "or use --env-header"
    ).replace("? for", "? For")
