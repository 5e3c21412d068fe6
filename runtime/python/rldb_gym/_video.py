"""Writes an episode's pictures as they come. The file gets its name only when it is whole."""

from __future__ import annotations

import contextlib
import os
import shutil
import struct
import subprocess
from typing import Any, BinaryIO, Iterator

import numpy as np

from rldb_gym._errors import Refusal
from rldb_gym._supervisor import remove_at_end

# Viewers show a shorter delay as a long one.
LEAST_GIF_DELAY_CS = 2
GIF_LOOPS_FOREVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\0\0\0"
# rldb replaces a video only if it finds these words in it.
COMMENT = "Recorded by rldb"


class Video:
    def __init__(self, path: str, frames_per_s: float) -> None:
        self._path = os.path.realpath(path)
        folder = os.path.dirname(self._path)
        suffix = os.path.splitext(path)[1].lower()
        if suffix not in (".gif", ".mp4"):
            raise Refusal(f"{path}: a video's name must end in .gif or .mp4")
        self._partial = os.path.join(folder, f".rldb-{os.urandom(6).hex()}.partial")
        self._shape: tuple[int, ...] | None = None
        remove_at_end(self._partial)
        with self._writing():
            self._file = open(self._partial, "xb")  # noqa: SIM115
        # There may be no file to replace, and some file systems have no modes.
        with contextlib.suppress(OSError):
            old = os.stat(self._path)
            # ffmpeg opens the draft by its name, so it must stay writable until the end.
            os.chmod(self._partial, old.st_mode & 0o777 | 0o600)
            os.chown(self._partial, old.st_uid, old.st_gid)
        kind = Gif if suffix == ".gif" else Mp4
        self._encoder: Gif | Mp4 = kind(self._file, frames_per_s)

    def add(self, picture: Any) -> None:
        frame = np.asarray(picture)
        if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.dtype != np.uint8:
            found = "None" if picture is None else f"{frame.dtype} of shape {frame.shape}"
            raise Refusal(f"the environment's render() gave {found}, not an RGB picture of uint8")
        self._shape = self._shape or frame.shape
        if frame.shape != self._shape:
            raise Refusal(f"the environment's pictures changed from {self._shape} to {frame.shape}")
        with self._writing():
            self._encoder.add(np.ascontiguousarray(frame[:, :, :3]))

    def finish(self) -> None:
        with self._writing():
            self._encoder.finish()
            self._file.close()
            with contextlib.suppress(OSError):
                shutil.copymode(self._path, self._partial)
            os.replace(self._partial, self._path)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self._partial)
            self._encoder.finish()
        with contextlib.suppress(OSError):
            self._file.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Refusal(f"cannot write {self._path}: {error.strerror or error}") from None


class Gif:
    """Pillow's `save` would keep every frame in memory, and merge those that are equal."""

    def __init__(self, file: BinaryIO, frames_per_s: float) -> None:
        self._file = file
        self._delay_cs = max(100 / frames_per_s, LEAST_GIF_DELAY_CS)
        self._count = 0

    def add(self, frame: Any) -> None:
        from PIL import GifImagePlugin, Image

        image = Image.fromarray(frame)
        if self._count == 0:
            screen = struct.pack("<HHBBB", *image.size, 0x70, 0, 0)
            self._file.write(b"GIF89a" + screen + GIF_LOOPS_FOREVER)
            self._file.write(b"!\xfe" + bytes([len(COMMENT)]) + COMMENT.encode() + b"\0")
        # Delays are whole hundredths of a second, so the rounding is carried forward.
        start, end = (round(n * self._delay_cs) for n in (self._count, self._count + 1))
        self._count += 1
        indexed = image.quantize(method=Image.Quantize.FASTOCTREE)
        blocks = GifImagePlugin.getdata(
            indexed, duration=10 * (end - start), include_color_table=True
        )
        self._file.writelines(blocks)
        # Older versions of Pillow share this list between calls.
        blocks.clear()

    def finish(self) -> None:
        self._file.write(b";")


class Mp4:
    def __init__(self, file: BinaryIO, frames_per_s: float) -> None:
        self._path, self._frames_per_s = file.name, frames_per_s
        self._program = _find_ffmpeg()
        self._process: subprocess.Popen[bytes] | None = None

    def add(self, frame: Any) -> None:
        if self._process is None:
            height, width, _ = frame.shape
            # H.264 needs sides of even length.
            options = (
                f"-loglevel error -y -f rawvideo -pix_fmt rgb24 -s {width}x{height} "
                f"-r {self._frames_per_s} -i - -vf pad=ceil(iw/2)*2:ceil(ih/2)*2 "
                "-pix_fmt yuv420p -movflags +faststart -f mp4"
            )
            comment = ["-metadata", f"comment={COMMENT}"]
            command = [self._program, *options.split(), *comment, f"file:{self._path}"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE)
        assert self._process.stdin
        self._process.stdin.write(frame.tobytes())

    def finish(self) -> None:
        if self._process:
            self._process.communicate()
            if self._process.returncode:
                raise OSError("ffmpeg failed; its messages above say why")


def _find_ffmpeg() -> str:
    try:
        import imageio_ffmpeg
    except ImportError:
        program = shutil.which("ffmpeg")
        if program is None:
            raise
        return program
    return str(imageio_ffmpeg.get_ffmpeg_exe())
