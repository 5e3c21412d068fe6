"""A trainer and an agent in a test's folder, and what they print."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from support import BUILD

TRANSPORTS = ("grpc", "zmq")
Record = dict[str, Any]


def until(is_so: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + 120
    while not (found := is_so()):
        assert time.monotonic() < deadline, f"it never came about that {what}"
        time.sleep(0.01)
    return found


class Program:
    """`rldb-net` in the background."""

    def __init__(self, folder: Path, *arguments: object, **variables: str) -> None:
        self.records: list[Record] = []
        self.errors = folder / f"{arguments[0]}.errors"
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                [BUILD / "rldb-net", *map(str, arguments)],
                cwd=folder,
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def read(self) -> None:
        for line in self.process.stdout:
            self.records.append(json.loads(line))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.wait()
        assert "panicked" not in self.errors.read_text()

    def wait(self) -> int:
        status = self.process.wait(120)
        self.reader.join()
        return status

    def stop(self) -> int:
        self.process.terminate()
        return self.wait()

    def of(self, what: str) -> list[Record]:
        """By `what`, or by `kind`."""
        return [one for one in list(self.records) if what in (one.get("what"), one["kind"])]

    def until(self, is_so: Callable[[], Any], what: str) -> Any:
        def is_so_while_alive() -> Any:
            is_alive = self.reader.is_alive()
            found = is_so()
            assert found or is_alive, self.errors.read_text()
            return found

        return until(is_so_while_alive, what)

    def first(self, what: str) -> Record:
        return self.until(lambda: self.of(what), what)[0]

    @property
    def address(self) -> str:
        return self.first("listening")["addresses"][0]


def trainer(folder: Path, transport: str, *flags: object, **variables: str) -> Program:
    return Program(folder, "trainer", f"--listen={transport}://127.0.0.1:0", *flags, **variables)
