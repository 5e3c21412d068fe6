"""The remote plugin against mocks of GR00T and Triton, and `serve` against GR00T's older clients."""

from pathlib import Path

import msgpack
import numpy as np
import pytest
from clients import Groot
from strict_peers import INSTRUCTION, read_npy, write_npy
from support import LSTM_GOLDEN, MLP, MLP_GOLDEN, Addresses, rldb, theirs
from test_their_servers import options

STATE = options("state=server")


@pytest.mark.parametrize("release", ["1.5", "1.6", "1.7"])
def test_each_release_of_groot_gets_its_arrays_and_its_instruction(
    release: str, tmp_path: Path
) -> None:
    # GR00T's state has an axis of time.
    golden = dict(np.load(MLP_GOLDEN))
    timed = tmp_path / "timed.npz"
    np.savez(timed, observations=golden["observations"][:, None], actions=golden["actions"])
    flat = options("key=state.x", "state=client"), "text.annotation.task"
    keys, text = flat if release == "1.5" else (options("key=state:x"), "text.language:task")
    with theirs(f"groot{release}", MLP, "--chunk", 4) as address:
        verify = ["verify", address, "--golden", timed, *keys, *options("chunk=first")]
        for prefix, batch_size in [("", 1), ("remote:", 8)]:
            told = options(f"{prefix}{text}={INSTRUCTION}")
            [record] = rldb(*verify, *told, "--batch-size", batch_size)
            assert record["passed"]
        older = None if release == "1.7" else f"GR00T N{release}"
        assert record["backend"]["options"].get("dialect") == older
        [error] = rldb(*verify, *options(f"{text}=fall"), status=2)
        assert "the instruction is" in error["message"]


def test_an_older_groot_client_is_answered_in_its_own_encoding(mlp: Addresses) -> None:
    golden, socket = np.load(MLP_GOLDEN), Groot(mlp["zmq"]).socket
    observation = {"x": np.asfortranarray(golden["observations"][:4]), "task": [INSTRUCTION] * 4}
    for data in [observation, {"observation": observation, "options": None}]:
        socket.send(msgpack.packb({"endpoint": "get_action", "data": data}, default=write_npy))
        reply = msgpack.unpackb(socket.recv(), object_hook=read_npy)
        action = (reply if data is observation else reply[0])["action"]
        np.testing.assert_allclose(action, golden["actions"][:4], atol=1e-4)


def test_tritons_only_slot_is_freed_by_each_reset_and_by_closing(lstm_onnx: Path) -> None:
    with theirs("triton", lstm_onnx) as address:
        assert rldb("verify", address, "--golden", LSTM_GOLDEN, *STATE)[0]["passed"]
        for _ in range(2):
            assert rldb("benchmark", address, "--num-runs", 20, *STATE)[0]["kind"] == "benchmark"
        assert "state=server" in rldb("benchmark", address, status=2)[0]["message"]


def test_a_sequence_that_triton_dropped_comes_back_exactly_or_is_an_error(lstm_onnx: Path) -> None:
    with theirs("triton", lstm_onnx, PEER_DROP_EVERY="7") as address:
        assert rldb("verify", address, "--golden", LSTM_GOLDEN, *STATE)[0]["passed"]
    with theirs("triton", lstm_onnx, PEER_DROP_EVERY="7", PEER_NOISY="1") as address:
        [error] = rldb("benchmark", address, *STATE, status=2)
        assert "max_sequence_idle_microseconds" in error["message"]
        assert "step 0 gave other outputs" in error["message"]


def test_a_benchmark_starts_a_new_episode_after_another_models_long_turn(
    lstm_onnx: Path, tmp_path: Path
) -> None:
    mark = str(tmp_path / "turn")
    # Its steps cannot be played again, so a sample that went on with a dropped episode would fail.
    forgetful = theirs("triton", lstm_onnx, PEER_FORGETS_AFTER=mark, PEER_NOISY="1")
    with forgetful as first, theirs("triton", lstm_onnx, PEER_DAWDLES=mark) as second:
        records = rldb("benchmark", first, second, "--num-runs", 3, "--num-warmup", 0, *STATE)
    assert [record["kind"] for record in records] == ["benchmark"] * 2


def test_a_file_and_an_address_each_get_their_own_options(mlp: Addresses) -> None:
    both = ["benchmark", MLP, mlp["grpc"], "--num-runs", 20]
    for prefixes in [("", ""), ("remote:", "native:")]:
        given = options(f"{prefixes[0]}timeout=7", f"{prefixes[1]}isa=portable")
        local, remote = (record["backend"]["options"] for record in rldb(*both, *given))
        assert (local["isa"], remote["timeout"]) == ("portable", "7")
    for named in [["native"], ["remote"], ["native", "remote"]]:
        flags = [word for name in named for word in ("--backend", name)]
        records = rldb(*both, *flags, *options("timeout=7"))
        assert [record["backend"]["name"] for record in records] == ["native", "remote"]
    for unknown in ["colour=red", "remote:colour=red"]:
        assert "colour" in rldb(*both, *options(unknown), status=2)[0]["message"]
    assert "timeout" in rldb("benchmark", MLP, *options("timeout=7"), status=2)[0]["message"]
