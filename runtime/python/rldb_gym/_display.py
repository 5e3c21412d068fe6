"""Finds a way to draw, with a display or without."""

from __future__ import annotations

import ctypes
import glob
import os
import sys
import time
from typing import Any

from rldb_gym._errors import Refusal

NO_DISPLAY = (
    "there is no display to show the environment on; set DISPLAY (over SSH, use ssh -X), or save "
    "a video with `rldb record`"
)


def prepare(render: str) -> None:
    """Comes before the environment's imports, which read these variables."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if render == "Window":
        if not (_has_display() or os.environ.get("SDL_VIDEODRIVER")):
            raise Refusal(NO_DISPLAY)
        return
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if render == "Frames" and not _has_display() and not os.environ.get("MUJOCO_GL"):
        # EGL's library is often there without any driver behind it.
        if glob.glob("/usr/share/glvnd/egl_vendor.d/*.json") and _loads("libEGL.so.1"):
            os.environ["MUJOCO_GL"] = "egl"
        elif _loads("libOSMesa.so.8") or _loads("libOSMesa.so.6"):
            os.environ["MUJOCO_GL"] = "osmesa"


def check_can_draw_frames(env: Any) -> None:
    is_mujoco = hasattr(env.unwrapped, "mujoco_renderer")
    if is_mujoco and not _has_display() and not os.environ.get("MUJOCO_GL"):
        raise Refusal(
            "without a display, MuJoCo draws with EGL or OSMesa, and neither is here; install "
            "Debian's libegl1 and libgl1, or libosmesa6"
        )


def draw(env: Any) -> Any:
    # MuJoCo draws into whichever environment's context was made last.
    viewer = getattr(getattr(env.unwrapped, "mujoco_renderer", None), "viewer", None)
    if viewer:
        viewer.make_context_current()
    return env.render()


class Pace:
    """Holds a window's steps to real time. Some environments do so themselves."""

    def __init__(self, frames_per_s: float) -> None:
        self._period_s = 1 / frames_per_s
        self._due = 0.0

    def wait(self) -> None:
        _check_window_is_seen()
        now = time.monotonic()
        self._due = max(self._due + self._period_s, now)
        time.sleep(self._due - now)


def _check_window_is_seen() -> None:
    """When it cannot reach the display, SDL draws to nowhere and says nothing."""
    pygame = sys.modules.get("pygame")
    if pygame and pygame.display.get_init() and not os.environ.get("SDL_VIDEODRIVER"):  # noqa: SIM102
        if pygame.display.get_driver() in ("offscreen", "dummy"):
            raise Refusal(NO_DISPLAY)


def _has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
