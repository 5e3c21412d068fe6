"""Running the real programs, and servers on ports that the system chooses."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
AGENTS = HERE.parent / "fixtures" / "agents"
MLP, MLP_GOLDEN = EXAMPLES / "pendulum.onnx", EXAMPLES / "pendulum.golden.npz"
LSTM, LSTM_GOLDEN = AGENTS / "ppo_lstm_cartpole.zip", AGENTS / "ppo_lstm_cartpole.golden.npz"
BUILD = Path(os.environ["RLDB_TEST_BUILD"])
PROTOCOLS = ("grpc", "zmq", "ws")

# By protocol.
Addresses = dict[str, str]


def rldb(*arguments: object, status: int = 0, **variables: str) -> list[dict[str, Any]]:
    command = [BUILD / "rldb", *map(str, arguments)]
    environment = os.environ | variables
    done = subprocess.run(
        command, check=False, capture_output=True, text=True, env=environment, timeout=120
    )
    assert done.returncode == status, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@contextmanager
def serving(command: list[object], **variables: str) -> Iterator[Addresses]:
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | variables
    ) as process:
        try:
            assert process.stdout
            line = next(line for line in process.stdout if '"addresses"' in line)
            yield {address.split(":")[0]: address for address in json.loads(line)["addresses"]}
            assert process.poll() is None, "the server has died"
        finally:
            process.kill()


def ours(model: Path, *flags: object, **variables: str) -> AbstractContextManager[Addresses]:
    listen = [f"--listen={protocol}://127.0.0.1:0" for protocol in PROTOCOLS]
    return serving([BUILD / "rldb-net", "serve", model, *listen, *flags], **variables)


@contextmanager
def theirs(kind: str, model: Path, *flags: object, **variables: str) -> Iterator[str]:
    command = [sys.executable, "-B", HERE / "peers.py", kind, model, *flags]
    with serving(command, **variables) as addresses:
        yield next(iter(addresses.values()))
