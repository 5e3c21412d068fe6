"""Steps a batch of Gymnasium environments for `rldb_env::gymnasium`.

The first request is the count as a u64 and then JSON, and its answer is the spec. Each later one
holds, little-endian:

- every slot's action, as f64;
- every slot's order, as a byte;
- for each reset, its seed as a u64, its video's path's length as a u32, and that path.

The answer holds, for each slot that does not rest: the reward as an f64, a byte of flags, the
mask's length as a u32, the mask, and the observation's parts.
"""

from __future__ import annotations

import gc
import json
import math
import os
import struct
import sys
import warnings
from contextlib import ExitStack
from typing import Any

import gymnasium  # noqa: F401 (first, so that it is what an error finds missing)
import numpy as np

from rldb_gym import _display, _making, _spaces
from rldb_gym._errors import Fault, Refusal
from rldb_gym._instance import Instance
from rldb_gym._link import Link

STEP, RESET, LAST_STEP = 1, 2, 3
COUNT = struct.Struct("<Q")
RESET_HEAD = struct.Struct("<QI")
USUAL_FRAMES_PER_S = 30.0


def serve(link: Link, cleanup: ExitStack) -> None:
    message = link.receive()
    (count,), request = COUNT.unpack_from(message), json.loads(message[COUNT.size :])
    _silence_deprecations()
    _display.prepare(request["render"])
    sys.path.insert(0, os.getcwd())
    try:
        batch = Batch(request, count, cleanup)
    except BaseException as error:
        raise Fault(
            f"making {'the environment' if request['header'] else request['id']}"
        ) from error
    # What is there by now stays, and the collector need not look at it again.
    gc.freeze()
    link.send_json(batch.spec)
    while True:
        link.send(batch.advance(link.receive()))


class Batch:
    def __init__(self, request: dict[str, Any], count: int, cleanup: ExitStack) -> None:
        maker = _making.Maker(request)
        self._instances: list[Instance] = []
        cleanup.callback(self._close)
        for _ in range(count):
            self._instances.append(Instance(maker, request["atari"]))
        first = self._instances[0]
        if len({id(instance.env.unwrapped) for instance in self._instances}) < count:
            raise Refusal("the same environment was made twice; make a new one, or use --n-envs 1")

        space = first.env.action_space
        self.spec = _describe(first.env, maker, request["atari"])
        self._action_dtype, self._actions_shape = space.dtype, (count, *space.shape)
        self._action_values = math.prod(self._actions_shape)
        if request["wants_masks"] and _spaces.mask_size(space) and first.has_masks():
            self.spec["has_masks"] = True
            for instance in self._instances:
                instance.mask_size = _spaces.mask_size(space)

        self._frames_per_s = self.spec["frames_per_s"] or USUAL_FRAMES_PER_S
        self._pace = _display.Pace(self._frames_per_s) if request["render"] == "Window" else None
        self._draws_frames = request["render"] == "Frames"
        if self._draws_frames:
            _display.check_can_draw_frames(first.env)

    def advance(self, message: bytes) -> bytes:
        start = 8 * self._action_values
        resets_at = start + len(self._instances)
        # A new array each time, since an environment may keep or change its action.
        values = np.frombuffer(message, np.float64, self._action_values)
        actions = values.astype(self._action_dtype).reshape(self._actions_shape)
        answers = []
        order = STEP
        try:
            for order, instance, action in zip(message[start:resets_at], self._instances, actions):
                if order == STEP:
                    answers.append(instance.step(action))
                elif order == RESET:
                    seed, length = RESET_HEAD.unpack_from(message, resets_at)
                    resets_at += RESET_HEAD.size + length
                    video = self._start_video(message[resets_at - length : resets_at])
                    answers.append(instance.reset(seed, video))
                elif order == LAST_STEP:
                    answers.append(instance.step(action))
                    instance.finish_video()
        except BaseException as error:
            during = "reset" if order == RESET else "step"
            raise Fault(f"in a {during}, {self.spec['id']}") from error
        if self._pace:
            self._pace.wait()
        return b"".join(answers)

    def _start_video(self, path: bytes) -> Any:
        if not path:
            return None
        if not self._draws_frames:
            raise Refusal("a video needs an environment that was opened to draw frames")
        from rldb_gym._video import Video

        return Video(os.fsdecode(path), self._frames_per_s)

    def _close(self) -> None:
        for instance in self._instances:
            try:
                instance.env.close()
            except (Exception, SystemExit) as error:  # noqa: BLE001
                print(f"warning: the environment's close() raised {error!r}", file=sys.stderr)


def _describe(env: Any, maker: _making.Maker, atari: dict[str, Any] | None) -> dict[str, Any]:
    skip = max(atari["frame_skip"], 1) if atari else 1
    limit, step_s = _making.step_limit(env), _making.step_s(env)
    step_s = step_s and step_s * skip
    frames_per_s = _making.positive(env.metadata.get("render_fps"))
    # ALE states one rate, whatever is skipped.
    if step_s and (frames_per_s is None or hasattr(env.unwrapped, "ale")):
        frames_per_s = 1 / step_s
    return {
        "id": maker.name(env),
        "observation": _spaces.describe_observation(env.observation_space),
        "action": _spaces.describe_action(env.action_space),
        "max_episode_steps": limit and math.ceil(limit / skip),
        "step_s": step_s,
        "frames_per_s": frames_per_s,
        "has_masks": False,
        "warnings": maker.warnings,
    }


def _silence_deprecations() -> None:
    for category in (DeprecationWarning, FutureWarning):
        warnings.filterwarnings("ignore", category=category)
    warnings.filterwarnings("ignore", module=r"(gymnasium|gymnasium_robotics|pygame|glfw)(\.|$)")
    # Gymnasium's logger marks its own so, and blames the caller's module.
    warnings.filterwarnings("ignore", message=r".*WARN: ")
