"""Makes environments from an id or a header, and reads what they say of themselves."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import math
import numbers
from typing import Any, Iterator

import gymnasium
from gymnasium import wrappers

from rldb_gym import _ids
from rldb_gym._errors import Refusal

HEADER_FILE = "--env-header"
RENDER_MODES = {"None": None, "Window": "human", "Frames": "rgb_array"}
BOX2D_STEP_S = 1 / 50
ATARI_FRAME_S = 1 / 60


class Maker:
    def __init__(self, request: dict[str, Any]) -> None:
        self.header: str | None = request["header"]
        self.render_mode = RENDER_MODES[request["render"]]
        self.kwargs: dict[str, Any] = dict(request["kwargs"])
        self.warnings: list[str] = []
        self.id: str = request["id"] or ""
        for package in request["packages"]:
            importlib.import_module(package)
        if self.header is not None:
            if self.kwargs:
                self.warnings.append(f"--env-header replaces the arguments {self.kwargs}")
        elif not self.id:
            raise Refusal("no environment is named; give --env or --env-header")
        else:
            self.id, kwargs, warning = _ids.resolve(self.id)
            self.kwargs = {**kwargs, **self.kwargs}
            self.warnings += [warning] if warning else []
        # Arguments that were saved in training must not open a window here.
        if self.render_mode or self.kwargs.get("render_mode") == "human":
            self.kwargs["render_mode"] = self.render_mode

    def make(self) -> Any:
        if self.header is None:
            env = gymnasium.make(self.id, **{"disable_env_checker": True, **self.kwargs})
        else:
            env = self._run_header(self.header)
        if self.render_mode:
            self._check_render_mode(env)
        return env

    def name(self, env: Any) -> str:
        if self.header is None:
            return self.id
        return str(getattr(env.unwrapped.spec, "id", None) or type(env.unwrapped).__name__)

    def _run_header(self, header: str) -> Any:
        linecache.cache[HEADER_FILE] = (len(header), None, header.splitlines(True), HEADER_FILE)
        names = {"gym": gymnasium, "gymnasium": gymnasium, "render_mode": self.render_mode}
        with self._helpful_make():
            exec(compile(header, HEADER_FILE, "exec", dont_inherit=True), names)  # noqa: S102
        if "env" not in names:
            raise Refusal("--env-header must set `env`, as in: env = gym.make('LunarLander-v3')")
        env = names["env"]
        if any(kind.__module__ == "gym.core" for kind in type(env).__mro__):
            raise Refusal(
                "--env-header made an environment of the retired Gym; leave out `import gym`, "
                "since `gym` is Gymnasium there, or wrap the environment with Shimmy"
            )
        if not isinstance(env, gymnasium.Env):
            raise Refusal(f"--env-header set `env` to a {type(env).__name__}, not a gymnasium.Env")
        return env

    @contextlib.contextmanager
    def _helpful_make(self) -> Iterator[None]:
        """A header's `gym.make` finds Atari games and draws, as an id does."""
        original = gymnasium.make

        def make(id: Any, *arguments: Any, **kwargs: Any) -> Any:
            if isinstance(id, str):
                id, defaults, warning = _ids.resolve(id)
                kwargs = {**defaults, **kwargs}
                if warning and warning not in self.warnings:
                    self.warnings.append(warning)
            if self.render_mode:
                kwargs.setdefault("render_mode", self.render_mode)
            return original(id, *arguments, **kwargs)

        gymnasium.make = make
        try:
            yield
        finally:
            gymnasium.make = original

    def _check_render_mode(self, env: Any) -> None:
        modes = env.metadata.get("render_modes", [])
        if env.render_mode is None and self.render_mode in modes:
            env.unwrapped.render_mode = self.render_mode
        if env.render_mode != self.render_mode or self.render_mode not in modes:
            raise Refusal(
                f"{self.name(env)} does not draw with render_mode '{self.render_mode}': its mode "
                f"is {env.render_mode!r}, and its metadata's render_modes are {list(modes)}"
            )


def without_bookkeeping(env: Any) -> tuple[Any, int | None]:
    """Takes off the wrappers that `make` adds, which cost time. Returns the step limit too."""
    limits = []
    while type(env) in (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker):
        if type(env) is wrappers.TimeLimit:
            limits.append(int(env._max_episode_steps))
        env = env.env
    return env, min(limits, default=None)


def remembers_episodes(env: Any) -> bool:
    """A Box2D world that is used again orders its contacts differently, whatever the seed."""
    family = _box2d_family(env)
    renews_its_world = family == "lunar_lander" and not gymnasium.__version__.startswith("0.")
    return family is not None and not renews_its_world


def step_limit(env: Any) -> int | None:
    """Steps are counted by the outermost limit, if no wrapper outside it repeats them."""
    _, limit = without_bookkeeping(env)
    limit = limit or getattr(env.spec, "max_episode_steps", None)
    return int(limit) if limit and limit > 0 else None


def step_s(env: Any) -> float | None:
    base = env.unwrapped
    if _box2d_family(env):
        seconds: float | None = BOX2D_STEP_S
    elif hasattr(base, "ale"):
        frames = positive(getattr(base, "_frameskip", None))
        seconds = frames and frames * ATARI_FRAME_S
    else:
        seconds = positive(getattr(base, "dt", None)) or positive(getattr(base, "tau", None))
    # Gymnasium's and SB3's wrappers that repeat an action.
    while seconds and isinstance(env, gymnasium.Wrapper):
        seconds *= positive(vars(env).get("_skip") or vars(env).get("frame_skip")) or 1
        env = env.env
    return seconds


def positive(value: Any) -> float | None:
    is_positive = isinstance(value, numbers.Real) and 0 < float(value) < math.inf
    return float(value) if is_positive else None


def _box2d_family(env: Any) -> str | None:
    for kind in type(env.unwrapped).__mro__:
        package, _, family = kind.__module__.rpartition(".")
        if package == "gymnasium.envs.box2d":
            return family
    return None
