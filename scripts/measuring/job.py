"""What a section is given, and how it runs programs."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/pendulum.onnx"

Record = dict[str, Any]
Size = TypeVar("Size")


class CannotRun(Exception):
    """What the section needs is missing, so its figures stay as they are."""


@dataclass(frozen=True)
class Job:
    options: argparse.Namespace
    folder: Path

    def size(self, full: Size, trial: Size) -> Size:
        return trial if self.options.trial else full

    def some(self, agents: list[Size]) -> list[Size]:
        if not agents:
            raise RuntimeError("RLDB_TEST_DATA holds none of the agents")
        return self.size(agents, agents[:2])

    @property
    def data(self) -> Path:
        if not os.environ.get("RLDB_TEST_DATA"):
            raise CannotRun("RLDB_TEST_DATA is not set")
        return Path(os.environ["RLDB_TEST_DATA"]).resolve()

    def without_local_paths(self, text: str) -> str:
        for folder in (self.folder, os.environ.get("RLDB_TEST_DATA"), ROOT):
            text = text.replace(f"{folder}/", "") if folder else text
        return text


def run(*command: object, statuses: tuple[int, ...] = (0,), folder: Path = ROOT) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, check=False, cwd=folder)
    if done.returncode not in statuses or (done.returncode and not done.stdout):
        last_line = done.stderr.strip().rpartition("\n")[2]
        error = RuntimeError(f"{Path(words[0]).name} exited with {done.returncode}: {last_line}")
        error.add_note(f"{' '.join(words)}\n{done.stderr}")
        raise error
    return done.stdout


def rows_of(path: Path) -> list[dict[str, str]]:
    """The rows of a tab-separated table, each by the headings of its columns."""
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def records_in(output: str) -> list[Record]:
    return [json.loads(line) for line in output.splitlines()]


def rldb(*arguments: object, folder: Path = ROOT) -> list[Record]:
    """A failed gate is a result too."""
    return records_in(run("rldb", *arguments, statuses=(0, 1), folder=folder))


def python_with(tools: str) -> str:
    return run(ROOT / "scripts/venv", tools).strip()


def program(name: str, remedy: str = "run scripts/figures, which builds it") -> str:
    if path := shutil.which(name):
        return path
    raise CannotRun(f"{name} is not installed; {remedy}")


def seconds_for(*command: object) -> float:
    began = time.perf_counter()
    subprocess.run(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
    )
    return time.perf_counter() - began


def peak_mb(*command: object) -> tuple[float, str]:
    """That of its largest process, and its output. A child of Python's would inherit our peak."""
    gnu_time = program("time", "install GNU time, such as Debian's time")
    with tempfile.NamedTemporaryFile() as peak:
        output = run(gnu_time, "--format=%M", f"--output={peak.name}", *command)
        return int(peak.read()) / 1024, output


def p50_us(record: Record) -> float:
    return float(record["latency"]["p50_ms"] * 1000)
