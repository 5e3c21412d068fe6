from collections.abc import Iterator
from pathlib import Path

import pytest
from support import LSTM, MLP, Addresses, ours, rldb


@pytest.fixture(scope="session")
def mlp() -> Iterator[Addresses]:
    with ours(MLP) as addresses:
        yield addresses


@pytest.fixture(scope="session")
def lstm() -> Iterator[Addresses]:
    with ours(LSTM) as addresses:
        yield addresses


@pytest.fixture(scope="session")
def lstm_onnx(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("models") / "lstm.onnx"
    rldb("export", LSTM, "--output", path)
    return path
