"""The remote plugin against mlserver, a GR00T-style server on pyzmq, and an openpi-style one."""

from pathlib import Path

import pytest
from support import LSTM_GOLDEN, MLP, MLP_GOLDEN, rldb, theirs

KINDS = ("mlserver", "zmq", "ws")


def options(*settings: str) -> list[str]:
    return [f"--backend-option={setting}" for setting in settings]


@pytest.mark.parametrize("kind", KINDS)
def test_an_mlp_gives_its_golden_actions_and_its_return(kind: str) -> None:
    episodes = ["--env", "Pendulum-v1", "--n-episodes", 2]
    with theirs(kind, MLP) as address:
        assert rldb("verify", address, "--golden", MLP_GOLDEN)[0]["passed"]
        batches = options("batch_axis=no") if kind == "ws" else ["--batch-size", 8]
        assert rldb("verify", address, "--golden", MLP_GOLDEN, *batches)[0]["passed"]
        [remote], [local] = rldb("evaluate", address, *episodes), rldb("evaluate", MLP, *episodes)
        assert remote["returns"] == pytest.approx(local["returns"], abs=0.1)
        assert any("no metadata" in warning for warning in remote["warnings"])
        # Two episodes are too few for a pass.
        for source in (["--observations", MLP_GOLDEN], [*episodes, "--allow-caution"]):
            [compared] = rldb("compare", MLP, address, *source, "--num-samples", 20)
            assert compared["action_max_error"] < 1e-4
        [timed] = rldb("benchmark", address, "--obs-shape", 3, "--num-runs", 20)
        assert ("server" in timed.get("phases_ms", {})) == (kind == "ws")
        if kind == "mlserver":
            [error] = rldb("benchmark", address.removesuffix("/policy/7"), status=2)
            assert "name the model" in error["message"]
        else:
            assert "--obs-shape" in rldb("benchmark", address, status=2)[0]["message"]
            [error] = rldb("benchmark", address, "--obs-shape", 3, *options("key=x"), status=2)
            assert "'x' as float32" in error["message"] and "KeyError" in error["message"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_lstm_gives_its_golden_actions_and_its_return(kind: str, lstm_onnx: Path) -> None:
    episodes = ["--env", "CartPole-v1", "--n-episodes", 6]
    with theirs(kind, lstm_onnx) as address:
        assert rldb("verify", address, "--golden", LSTM_GOLDEN)[0]["passed"]
        [remote] = rldb("evaluate", address, *episodes)
    assert remote["returns"] == rldb("evaluate", lstm_onnx, *episodes)[0]["returns"]


@pytest.mark.parametrize("kind", ["zmq", "ws"])
def test_a_chunk_of_actions_is_used_only_as_the_user_says(kind: str) -> None:
    nested = options("key=state:x") if kind == "zmq" else options("text.prompt=swing up")
    with theirs(kind, MLP, "--chunk", 4, PEER_TOKEN="sesame") as address:
        verify = ["verify", address, "--golden", MLP_GOLDEN, *nested]
        [error] = rldb(*verify, status=2, RLDB_TOKEN="sesame")
        assert "chunk of 4 actions" in error["message"]
        [record] = rldb(*verify, *options("chunk=first"), RLDB_TOKEN="sesame")
        assert record["passed"] and "sesame" not in str(record)
