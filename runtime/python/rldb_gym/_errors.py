"""Turns an exception into a message for rldb's user."""

from __future__ import annotations

import os
import sys

# The `rldb install` that brings each module.
EXTRAS = {
    "gymnasium": "gymnasium",
    "numpy": "gymnasium",
    "pygame": "gymnasium",
    "PIL": "gymnasium",
    "imageio_ffmpeg": "gymnasium",
    "Box2D": "box2d",
    "mujoco": "mujoco",
    "imageio": "mujoco",
    "gymnasium_robotics": "mujoco",
    "ale_py": "atari",
    "d3rlpy": "d3rlpy",
    "minari": "minari",
    "h5py": "minari",
    "pyarrow": "minari",
}
MOST_FRAMES = 8


class Refusal(Exception):
    """Its message says all that the user needs."""


class Fault(Exception):
    """Its message says whose code raised its cause, and during what."""


def explain(error: BaseException) -> str:
    subject = "Python"
    if isinstance(error, Fault) and error.__cause__:
        subject, error = str(error), error.__cause__
    if isinstance(error, Refusal):
        return str(error)
    missing = missing_module(error)
    if missing in EXTRAS:
        return (
            f"this needs {missing}, which {sys.executable} lacks; run `rldb install "
            f"{EXTRAS[missing]}`, or name another interpreter with --python"
        )
    if isinstance(error, SystemExit):
        what = f"called sys.exit({error.code!r})"
    else:
        what = f"raised {type(error).__name__}: {error}".rstrip(": \n")
    if missing:
        what += f" (install it for {sys.executable}, set PYTHONPATH, or give --python)"
    return "\n".join([f"{subject} {what}", *_frames(error)])


def missing_module(error: BaseException | None) -> str | None:
    """Gymnasium raises its own exception from a failed import."""
    while error:
        if isinstance(error, ModuleNotFoundError) and error.name:
            return error.name
        error = error.__cause__
    return None


def _frames(error: BaseException) -> list[str]:
    """The user's own frames, or else the one that raised."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    if error.__cause__:
        frames += traceback.extract_tb(error.__cause__.__traceback__)
    libraries = [os.path.dirname(os.__file__) + os.sep, "<rldb_gym/", "<frozen "]
    for name in ("gymnasium", "numpy", "torch", "d3rlpy", "minari", "h5py"):
        libraries += [folder + os.sep for folder in getattr(sys.modules.get(name), "__path__", [])]

    def is_users(path: str) -> bool:
        # Outside a virtual environment, packages lie inside the standard library's folder.
        skipped = libraries[1:] if "site-packages" in path else libraries
        return not path.startswith(tuple(skipped))

    shown = [frame for frame in frames if is_users(frame.filename)] or frames[-1:]
    return [
        f"  {frame.filename}:{frame.lineno}, in {frame.name}: {frame.line}".rstrip(": ")
        for frame in shown[-MOST_FRAMES:]
    ]
