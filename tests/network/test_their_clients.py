"""tritonclient, pyzmq and openpi-client against `rldb-net serve`."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import msgpack
import numpy as np
import pytest
import websocket
import zmq
from clients import Groot, Openpi, Triton, connect
from openpi_client import msgpack_numpy
from support import AGENTS, LSTM_GOLDEN, MLP, MLP_GOLDEN, PROTOCOLS, Addresses, ours
from tritonclient.grpc import InferRequestedOutput, service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

everywhere = pytest.mark.parametrize("protocol", PROTOCOLS)
GOLDEN, RECURRENT = dict(np.load(MLP_GOLDEN)), dict(np.load(LSTM_GOLDEN))
ROWS, ACTIONS = GOLDEN["observations"], GOLDEN["actions"]
Refused = (InferenceServerException, RuntimeError)


def check(actual: np.ndarray, expected: np.ndarray) -> None:
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def check_it_answers(address: str, token: str | None = None) -> None:
    check(connect(address, token).act({"observation": ROWS[:1]})["action"], ACTIONS[:1])


@everywhere
def test_batches_of_any_size_get_the_golden_actions(mlp: Addresses, protocol: str) -> None:
    client = connect(mlp[protocol])
    for size in [*range(1, 12), 256, 1]:
        check(client.act({"observation": ROWS[-size:]})["action"], ACTIONS[-size:])


@everywhere
def test_a_float64_row_under_another_name_is_answered(mlp: Addresses, protocol: str) -> None:
    check(connect(mlp[protocol]).act({"state": ROWS[5].astype(np.float64)})["action"], ACTIONS[5])


@everywhere
def test_clients_at_once_each_have_their_own_state(lstm: Addresses, protocol: str) -> None:
    rows, starts = RECURRENT["observations"], RECURRENT["episode_starts"]

    def play(first: int) -> None:
        client = connect(lstm[protocol])
        for step in range(first, len(rows)):
            if starts[step]:
                client.reset()
            assert client.act({"observation": rows[step]})["action"] == RECURRENT["actions"][step]

    firsts = np.flatnonzero(starts)[:3]
    assert len(firsts) > 1
    with ThreadPoolExecutor() as pool:
        list(pool.map(play, firsts))


@everywhere
def test_state_sent_as_tensors_matches_the_state_kept(lstm: Addresses, protocol: str) -> None:
    keeping, sending = connect(lstm[protocol]), connect(lstm[protocol])
    state = {name: np.zeros((1, 2, 12), np.float32) for name in ("hidden_in", "cell_in")}
    pair = {"observation": RECURRENT["observations"][:2]}
    scores = []
    keeping.reset()
    for _ in range(3):
        reply = sending.act(pair | state)
        state = {name: reply[name.replace("_in", "_out")] for name in state}
        scores.append(reply["scores"])
        np.testing.assert_array_equal(keeping.act(pair)["scores"], scores[-1])
    assert not np.array_equal(scores[0], scores[1])
    keeping.reset()
    np.testing.assert_array_equal(keeping.act(pair)["scores"], scores[0])
    with pytest.raises(Refused, match="batches of 2; reset"):
        keeping.act({"observation": RECURRENT["observations"][:1]})
    with pytest.raises(Refused, match="all of the state, or none"):
        sending.act(pair | {"cell_in": state["cell_in"]})


def test_a_dict_observation_gets_the_golden_actions() -> None:
    golden = np.load(AGENTS / "ppo_dict.golden.npz")
    batch = {key.removeprefix("obs."): golden[key] for key in golden if key != "actions"}
    with ours(AGENTS / "ppo_dict.zip") as addresses:
        for address in addresses.values():
            client = connect(address)
            check(client.act(batch)["action"], golden["actions"])
            row = {key: rows[3] for key, rows in batch.items()}
            check(client.act(row)["action"], golden["actions"][3])
            with pytest.raises(Refused, match="'zeta' is missing"):
                client.act({key: value for key, value in row.items() if key != "zeta"})


def test_tritonclient_finds_the_model_and_its_tensors(lstm: Addresses) -> None:
    triton = Triton(lstm["grpc"])
    client, row = triton.client, {"observation": RECURRENT["observations"][:1]}
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("ppo_lstm_cartpole", "1") and not client.is_model_ready("other")
    assert client.get_server_metadata().name == "rldb-net"
    metadata = client.get_model_metadata("policy")
    assert [list(tensor.shape) for tensor in metadata.inputs] == [[-1, 4], [1, -1, 12], [1, -1, 12]]
    assert (metadata.outputs[0].datatype, list(metadata.outputs[0].shape)) == ("INT64", [-1])
    whole = {"sequence_id": "a", "sequence_start": True, "sequence_end": True}
    reply = triton.infer(row, outputs=[InferRequestedOutput("scores")], request_id="7", **whole)
    reply = reply.get_response()
    assert ([output.name for output in reply.outputs], reply.id) == (["scores"], "7")
    assert reply.parameters["server_time_ns"].int64_param > 0
    for options, words in [
        ({}, "the model is recurrent"),
        ({"sequence_id": "a"}, "no such sequence"),
        ({"model": "other"}, "NOT_FOUND"),
    ]:
        with pytest.raises(InferenceServerException, match=words):
            triton.infer(row, **options)


def test_typed_contents_get_the_golden_actions(mlp: Addresses) -> None:
    request = service_pb2.ModelInferRequest(model_name="pendulum")
    tensor = request.inputs.add(name="observation", datatype="FP64", shape=[4, 3])
    tensor.contents.fp64_contents.extend(ROWS[:4].ravel().tolist())
    with grpc.insecure_channel(mlp["grpc"].removeprefix("grpc://")) as channel:
        reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request, timeout=20)
    check(np.frombuffer(reply.raw_output_contents[0], np.float32), ACTIONS[:4, 0])


def test_openpi_gets_a_chunk_of_one_step(mlp: Addresses) -> None:
    check(Openpi(mlp["ws"]).act({"observation/state": ROWS[2]})["actions"], ACTIONS[2:3])


def test_zeromq_takes_lists_and_goes_on_after_nonsense(mlp: Addresses) -> None:
    client = Groot(mlp["zmq"])
    for nonsense in (b"", b"\xc1\xc1", b"\x01", b"\xdd\xff\xff\xff\xff", b"\x91" * 100_000):
        with pytest.raises(RuntimeError):
            client.send(nonsense)
    with pytest.raises(RuntimeError, match="no endpoint 'kill'"):
        client.ask("kill")
    check(client.ask("get_action", {"observation": ROWS[0].tolist()})[0]["action"], ACTIONS[0])


def test_zeromq_passes_over_groots_lists_of_text(mlp: Addresses) -> None:
    observation = {"state": {"x": ROWS[0]}, "language": {"task": [["swing up"]]}}
    action, _ = Groot(mlp["zmq"]).ask("get_action", {"observation": observation})
    check(action["action"], ACTIONS[0])


def test_a_zeromq_socket_that_reconnects_does_not_go_on_from_zero_state(lstm: Addresses) -> None:
    with pytest.raises(RuntimeError, match="this connection is new"):
        Groot(lstm["zmq"]).act({"observation": RECURRENT["observations"][1]})


def test_clients_behind_a_zeromq_proxy_never_share_a_state(lstm: Addresses) -> None:
    with zmq.Context.instance().socket(zmq.DEALER) as proxy:
        proxy.rcvtimeo = 20_000
        proxy.connect(lstm["zmq"].replace("zmq", "tcp"))
        proxy.send_multipart([b"robot", b"", msgpack.packb({"data": {"observation": [0.0] * 4}})])
        route, _, reply = proxy.recv_multipart()
    assert route == b"robot" and "behind a proxy" in msgpack.unpackb(reply)["error"]


@everywhere
def test_a_wrong_array_is_told_what_would_do(mlp: Addresses, protocol: str) -> None:
    for arrays, words in [
        ({"observation": np.zeros((2, 6), np.float32)}, r"takes \[3\]"),
        ({"observation": np.zeros((0, 3), np.float32)}, r"takes \[3\]"),
        ({"observation": np.zeros((5000, 3), np.float32)}, "--max-batch-size"),
        ({"observation": ROWS[0], "mask": ROWS[0]}, "no input 'mask'"),
    ]:
        with pytest.raises(Refused, match=words):
            connect(mlp[protocol]).act(arrays)


@everywhere
def test_silent_and_babbling_clients_hold_up_nobody(mlp: Addresses, protocol: str) -> None:
    port = int(mlp[protocol].rsplit(":", 1)[1])
    openings = [b"", b"\xff", b"GET / HTTP/1.1\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]
    noise = np.random.default_rng(0).bytes(2000)
    sockets = []
    for words in [*openings, *(opening + noise for opening in openings)]:
        sockets.append(socket.create_connection(("127.0.0.1", port)))
        sockets[-1].sendall(words)
    check_it_answers(mlp[protocol])
    for own in sockets:
        own.close()


def test_only_clients_with_the_token_are_answered() -> None:
    with ours(MLP, RLDB_TOKEN="sesame") as addresses:
        for address in addresses.values():
            check_it_answers(address, "sesame")
            for wrong in (None, "sesam"):
                with pytest.raises(Exception, match="token is missing or wrong|HTTP 401"):
                    check_it_answers(address, wrong)


def test_a_library_that_sends_an_origin_is_answered_and_a_web_page_is_not(mlp: Addresses) -> None:
    # websocket-client gives the server's own address as its origin, unless it is told another.
    for address in (mlp["ws"], mlp["ws"].replace("127.0.0.1", "localhost")):
        with closing(websocket.create_connection(address, timeout=20, http_no_proxy=["*"])) as own:
            own.recv()
            own.send_binary(msgpack_numpy.packb({"observation": ROWS[0]}))
            check(msgpack_numpy.unpackb(own.recv())["action"], ACTIONS[0])
    with pytest.raises(websocket.WebSocketBadStatusException, match="403.*give the server a token"):
        websocket.create_connection(mlp["ws"], timeout=20, origin="https://example.org")
