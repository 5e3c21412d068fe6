"""The exceptions, one for each kind of error in rldb.h, and the warning."""

from __future__ import annotations

import warnings


class Error(Exception):
    """The base of rldb's exceptions. A call that raises one has changed nothing."""

    __module__ = "rldb"


class ArgumentError(Error, ValueError):
    """A wrong shape, count or name, or a value that its input cannot hold."""

    __module__ = "rldb"


class OptionError(Error, ValueError):
    """An option is unknown, or its value makes no sense."""

    __module__ = "rldb"


class ModelError(Error):
    """The model cannot be read, or needs an option to settle something about it."""

    __module__ = "rldb"


class BackendError(Error):
    """The backend is missing, declines the model, or failed."""

    __module__ = "rldb"


class TaskError(Error):
    """The task cannot be read, or does not fit the policy or your joints."""

    __module__ = "rldb"


class GoldenError(Error):
    """The golden file cannot be read, or the policy does not give its actions."""

    __module__ = "rldb"


class NotFiniteError(Error, ValueError):
    """A value that you gave, or that the policy computed, is NaN or infinite."""

    __module__ = "rldb"


class PolicyWarning(UserWarning):
    """Something to check before you trust the actions, such as a role that was guessed."""

    __module__ = "rldb"
    #: One of the codes of rldb's records, such as "guessed_state".
    code: str


def warn(codes_and_messages: list[tuple[str, str]]) -> None:
    """Blames the line that opened the policy or the controller."""
    for code, message in codes_and_messages:
        warning = PolicyWarning(message)
        warning.code = code
        warnings.warn(warning, stacklevel=3)
