"""Errors that name a cause and a remedy."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_LIBRARIES = ("site-packages", "dist-packages", "importlib", str(Path(__file__).parent))


class ExportError(Exception):
    """The policy cannot be exported. The message says why, and what to do."""


def summary(error: BaseException) -> str:
    """One line. TorchScript puts its own traceback before the cause, and PyTorch details after."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    if "TorchScript" in lines[0] and "failed" in lines[0]:
        return lines[-1]
    return f"{type(error).__name__}: {lines[0][:400]}"


def some(names: Iterable[str]) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - 4} more" if len(listed) > 4 else ""
    return ", ".join(listed[:4]) + more if listed else "nothing"


@contextmanager
def explained(what: str, remedy: str = "") -> Iterator[None]:
    """Turns any failure into an ExportError, with the frames that are the user's own."""
    try:
        yield
    except ExportError:
        raise
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame)]
        message = f"{what} ({summary(error)})" + (f"; {remedy}" if remedy else "")
        trace = "".join(traceback.format_list(frames))
        raise ExportError(f"{message}\n{trace}".rstrip()) from error


def _is_users(frame: traceback.FrameSummary) -> bool:
    standard_library = str(Path(traceback.__file__).parent)
    hidden = (*_LIBRARIES, standard_library)
    return not frame.filename.startswith("<") and not any(part in frame.filename for part in hidden)
