"""Writes the files of an export, by the same rules as rldb itself."""

import contextlib
import os
import zipfile
from pathlib import Path

from ._errors import ExportError

# `rldb export` adds this array to its golden files.
MARK = "made_by_rldb_export.npy"
# How the archives of `Trial` begin: version 2.0, not compressed, and dated 1980. NumPy's own also
# have a Zip64 field, whose length stands further on.
ARCHIVE_START = b"PK\x03\x04\x14\0\0\0\0\0\0\0\x21\0"
EXTRA_FIELD_LENGTH = slice(28, 30)


def check_golden_is_ours(path: Path) -> None:
    """The user did not name this file, so it is replaced only if rldb wrote it."""
    if path.exists() and not (path.is_file() and _is_our_golden(path)):
        raise ExportError(
            f"{path} is already there, and rldb cannot tell that it wrote it, so it is kept; "
            "move it away, or give the export another name"
        )


def _is_our_golden(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(EXTRA_FIELD_LENGTH.stop)
            with zipfile.ZipFile(file) as archive:
                names = set(archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False
    is_from_trial = start.startswith(ARCHIVE_START) and start[EXTRA_FIELD_LENGTH] == b"\0\0"
    return MARK in names or (is_from_trial and bool(names & {"actions.npy", "masked_actions.npy"}))


def write_whole(path: Path, content: bytes) -> None:
    """A link is followed, and a file that is replaced keeps its mode."""
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".rldb-{os.urandom(6).hex()}.partial")
    try:
        # A replacement is private until it has the old file's mode.
        partial.touch(0o600 if old else 0o666, exist_ok=False)
        partial.write_bytes(content)
        if old:
            # Some file systems have no modes, and only root can give a file away.
            with contextlib.suppress(OSError):
                partial.chmod(old.st_mode & 0o777)
                os.chown(partial, old.st_uid, old.st_gid)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
