"""Mock servers that refuse whatever GR00T's and Triton's own refuse. `peers.py` starts them."""

import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from peers import Arrays, Policy

INSTRUCTION = "swing up"


def write_npy(array: np.ndarray) -> dict[str, Any]:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def read_npy(entries: dict[str, Any]) -> Any:
    if "__ndarray_class__" not in entries:
        return entries
    return np.load(io.BytesIO(entries["as_npy"]), allow_pickle=False)


def groot_endpoints(policy: "Policy", release: str) -> dict[str, Any]:
    """N1.5 has flat keys and no reset. Later releases nest the keys, and spread a request's data."""

    def act(state: Any, instruction: Any, each: Any) -> np.ndarray:
        assert isinstance(state, np.ndarray), f"the state must be an array, not {type(state)}"
        assert state.dtype == np.float32 and state.ndim == 3, "the state must be (B, T, D) floats"
        assert instruction == [each] * len(state), f"the instruction is {instruction!r}"
        # A model's output is often a transposed view, which NumPy saves in Fortran's order.
        return np.asfortranarray(policy.act(state[:, 0], {}))

    def flat(data: dict[str, Any]) -> Any:
        return {"action.x": act(data["state.x"], data["annotation.task"], INSTRUCTION)}

    def nested(observation: dict[str, Any], options: None = None) -> Any:
        state, instruction = observation["state"]["x"], observation["language"]["task"]
        return {"x": act(state, instruction, [INSTRUCTION])}, {}

    if release == "1.5":
        return {"get_action": flat}
    return {"get_action": lambda data: nested(**data), "reset": lambda _: {}}


def serve_groot(policy: "Policy", release: str, announce: Any) -> None:
    import msgpack
    import msgpack_numpy
    import zmq

    is_new = release == "1.7"
    write, read = (msgpack_numpy.encode, msgpack_numpy.decode) if is_new else (write_npy, read_npy)
    endpoints = groot_endpoints(policy, release) | {"ping": lambda _: {"status": "ok"}}
    socket = zmq.Context().socket(zmq.REP)
    socket.bind("tcp://127.0.0.1:0")
    announce(socket.last_endpoint.decode().replace("tcp", "zmq"))
    while True:
        request = msgpack.unpackb(socket.recv(), object_hook=read)
        try:
            reply = endpoints[request["endpoint"]](request.get("data", {}))
        except Exception as error:  # noqa: BLE001 - the client is told
            reply = {"error": str(error)}
        socket.send(msgpack.packb(reply, default=write))


class Sequences:
    """Triton's sequence batcher, with one slot.

    A gap is played by dropping the sequence before every PEER_DROP_EVERY-th step, so that no test
    depends on the clock. Or it is played by a second server: one with PEER_DAWDLES is slow and makes
    that file at each step, and one with PEER_FORGETS_AFTER drops its sequence on finding the file.
    With PEER_NOISY, no two replies are the same.
    """

    def __init__(self, policy: "Policy") -> None:
        self.policy = policy
        self.open: dict[int, Arrays] = {}
        self.drop_every = int(os.environ.get("PEER_DROP_EVERY", "0"))
        self.steps = self.dropped_at = 0

    def step(self, observation: np.ndarray, parameters: Any) -> np.ndarray:
        number = parameters["sequence_id"].int64_param
        if not number:
            raise ValueError(
                "inference request must specify a non-zero or non-empty correlation ID"
            )
        if mark := os.environ.get("PEER_DAWDLES"):
            Path(mark).touch()
            time.sleep(0.6)
        if (mark := os.environ.get("PEER_FORGETS_AFTER")) and Path(mark).exists():
            Path(mark).unlink()
            self.open.clear()
        if parameters["sequence_start"].bool_param:
            if self.open:
                raise ValueError("the only slot is held by a sequence that was never ended")
            self.open[number], self.steps = dict(self.policy.first_state), 0
        self.steps += 1
        if self.drop_every and self.steps == self.dropped_at + self.drop_every:
            self.dropped_at = self.steps
            self.open.clear()
        if number not in self.open:
            raise ValueError(
                f"inference request for sequence {number} to model 'policy' must specify the "
                "START flag on the first request of the sequence"
            )
        action = self.policy.act(observation, self.open[number])
        if parameters["sequence_end"].bool_param:
            del self.open[number]
        return action + time.monotonic_ns() if "PEER_NOISY" in os.environ else action


def serve_triton(policy: "Policy", announce: Any) -> None:
    """The state is the server's own, so its metadata shows only the observation and the action."""
    import grpc
    from tritonclient.grpc import service_pb2 as messages
    from tritonclient.grpc import service_pb2_grpc as services

    sequences = Sequences(policy)
    [seen] = [port for port in policy.describe("inputs") if port["name"] == "observation"]
    [given] = [port for port in policy.describe("outputs") if port["name"] == "action"]

    class Service(services.GRPCInferenceServiceServicer):
        def ModelMetadata(self, request: Any, context: Any) -> Any:
            return messages.ModelMetadataResponse(name="policy", inputs=[seen], outputs=[given])

        def ModelInfer(self, request: Any, context: Any) -> Any:
            [tensor], [raw] = request.inputs, request.raw_input_contents
            observation = np.frombuffer(raw, np.float32).reshape(tensor.shape)
            try:
                action = sequences.step(observation, request.parameters)
            except ValueError as error:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
            reply = messages.ModelInferResponse(raw_output_contents=[action.tobytes()])
            reply.outputs.add(name="action", datatype=given["datatype"], shape=action.shape)
            return reply

    server = grpc.server(ThreadPoolExecutor(1))
    services.add_GRPCInferenceServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    announce(f"grpc://127.0.0.1:{port}/policy")
    server.wait_for_termination()
