"""The socket to rldb, and a service's life on it. `src/session.rs` is the other side."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import struct
from typing import Any

from rldb_gym._errors import explain
from rldb_gym._supervisor import fork_under_supervisor

HEAD = struct.Struct("<BI")
CONTENT, FAILURE, STILL_WORKING = range(3)


class HangUp(BaseException):
    """rldb is done, or gone."""


class Link:
    def __init__(self, socket: int) -> None:
        self._socket = socket
        self._reader = open(socket, "rb", buffering=1 << 16, closefd=False)  # noqa: SIM115

    def receive(self) -> bytes:
        try:
            _, length = HEAD.unpack(self._reader.read(HEAD.size))
            content = self._reader.read(length)
        except (OSError, struct.error):
            raise HangUp from None
        if len(content) < length:
            raise HangUp
        return content

    def send(self, content: bytes, kind: int = CONTENT) -> None:
        rest = memoryview(HEAD.pack(kind, len(content)) + content)
        try:
            while rest:
                rest = rest[os.write(self._socket, rest) :]
        except OSError:
            raise HangUp from None

    def receive_json(self) -> Any:
        return json.loads(self.receive())

    def send_json(self, value: object) -> None:
        self.send(json.dumps(value, allow_nan=False).encode())

    def report_progress(self) -> None:
        """Starts rldb's time limit afresh."""
        self.send(b"", STILL_WORKING)


def run(service: str) -> None:
    # The socket arrives as standard input, which is the first thing that others would read.
    socket = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    fork_under_supervisor(socket)
    link = Link(socket)
    # What a service leaves to do comes after its error, which a hang there would hide.
    with contextlib.suppress(HangUp), contextlib.ExitStack() as cleanup:
        try:
            module = importlib.import_module(f"rldb_gym.{service}")
            link.send(b"")
            module.serve(link, cleanup)
        except HangUp:
            pass
        except BaseException as error:  # noqa: BLE001
            link.send(explain(error).encode(errors="replace"), FAILURE)
    # A usual exit would wait for an environment's threads, and take long to unload PyTorch.
    os._exit(0)
