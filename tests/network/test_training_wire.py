"""Other programs speak to the trainer, knowing only training.proto and the docs."""

import hashlib
import importlib
import random
import socket
import sys
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
import zmq
from grpc_tools import protoc
from support import EXAMPLES, MLP
from training import TRANSPORTS, trainer


class Refused(Exception):
    pass


@pytest.fixture(scope="module")
def pb(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("proto"), EXAMPLES.parent / "backends/wire"
    assert protoc.main(["", f"-I{source}", f"--python_out={folder}", "training.proto"]) == 0
    sys.path.append(str(folder))
    return importlib.import_module("training_pb2")


@contextmanager
def client(address, token=""):
    """Gives a function from a method and a request's bytes to the reply's."""
    transport, authority = address.split("://")
    if transport == "grpc":

        def call(method, request):
            method = {"Subscribe": "NextModel"}.get(method, method)
            try:
                stub = channel.unary_unary(f"/rldb.training.Trainer/{method}")
                return stub(request, timeout=60, metadata=[("authorization", f"Bearer {token}")])
            except grpc.RpcError as error:
                raise Refused(error.details()) from None

        with grpc.insecure_channel(authority) as channel:
            yield call
        return

    def call(method, request):
        if request is not None:
            dealer.send_multipart([method.encode(), token.encode(), request])
        status, reply = dealer.recv_multipart()
        if status != b"ok":
            raise Refused(reply.decode())
        return reply

    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.rcvtimeo, dealer.linger = 60_000, 0
        dealer.connect(f"tcp://{authority}")
        yield call


def trajectory(pb, agent="robot", sequence=0, **changes):
    arrays = {"observations": np.eye(3), "actions": np.int64([[1], [0]]), "rewards": np.ones(2)}
    message = pb.Trajectory(agent=agent, sequence=sequence)
    for name, array in (arrays | changes).items():
        message.arrays.add(
            name=name, dtype=array.dtype.str[1:], shape=array.shape, data=array.tobytes()
        )
    return message.SerializeToString()


def upload(pb, call, **fields):
    receipt = pb.Receipt.FromString(call("Upload", trajectory(pb, **fields)))
    return pb.Outcome.Name(receipt.outcome)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_resend_is_stored_once_and_versions_rise_across_a_restart(tmp_path, pb, transport):
    stored, watched = tmp_path / "trajectories/robot-0000000005.npz", tmp_path / "policy.onnx"
    watched.write_bytes(MLP.read_bytes())
    with trainer(tmp_path, transport) as server, client(server.address) as call:
        assert upload(pb, call, sequence=5) == "STORED"
        assert (np.load(stored)["observations"] == np.eye(3)).all()
        stored.unlink()
        query = pb.ModelQuery(wait_ms=30_000)
        model = pb.Model.FromString(call("Subscribe", query.SerializeToString()))
        assert (model.version, model.onnx) == (1, MLP.read_bytes())
        assert model.sha256 == hashlib.sha256(model.onnx).hexdigest()
    with trainer(tmp_path, transport) as server, client(server.address) as call:
        assert upload(pb, call, sequence=5) == "STORED_BEFORE"
        assert upload(pb, call, sequence=4) == "INVALID"
        assert not list(tmp_path.glob("**/*.npz"))
        query = pb.ModelQuery(version=1, sha256=model.sha256, wait_ms=100).SerializeToString()
        assert call("Subscribe", query) == b""
        watched.write_bytes(MLP.read_bytes() + b"\x32\x03new")
        # ZeroMQ pushes it unasked.
        while not (reply := call("Subscribe", query if transport == "grpc" else None)):
            pass
        assert pb.Model.FromString(reply).version == 2


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_bad_requests_are_refused_and_the_trainer_goes_on(tmp_path, pb, transport):
    with trainer(tmp_path, transport, RLDB_TOKEN="secret") as server:
        with client(server.address, "wrong") as call, pytest.raises(Refused, match="token"):
            upload(pb, call)
        noise = random.Random(1)
        host, port = server.address.split("://")[1].split(":")
        with socket.create_connection((host, int(port))) as stranger:
            stranger.sendall(noise.randbytes(4096))
        with client(server.address, "secret") as call:
            assert upload(pb, call, agent="../outside") == "INVALID"
            assert upload(pb, call, rewards=np.ones(3)) == "INVALID"
            assert upload(pb, call, **{"../extra": np.ones(1)}) == "INVALID"
            with pytest.raises(Refused, match="over 1024 arrays"):
                call("Upload", b"\x1a\x00" * 10_000)
            with pytest.raises(Refused):
                call("Download", b"")
            for _ in range(200):
                damaged = bytearray(trajectory(pb, agent="NOT_ALLOWED"))
                damaged[noise.randrange(len(damaged))] = noise.randrange(256)
                try:
                    assert pb.Receipt.FromString(call("Upload", bytes(damaged))).reason
                except Refused as refusal:
                    assert "decode" in str(refusal)

            (tmp_path / "trajectories/.rldb/staging/robot-0").symlink_to("/dev/full")
            assert upload(pb, call) == "TRY_LATER"
            assert "No space" in server.first("refusing")["reason"]
            assert not list(tmp_path.glob("**/*.npz"))
            assert upload(pb, call) == "STORED"
