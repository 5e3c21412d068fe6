"""Runs rldb, and prints tables."""

import json
import subprocess
from typing import Any

Record = dict[str, Any]


def rldb(*arguments: object) -> list[Record]:
    """A failed gate is a result too."""
    done = subprocess.run(
        ["rldb", *map(str, arguments)], capture_output=True, check=False, text=True
    )
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|" + "---|" * len(titles))
