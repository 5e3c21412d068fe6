"""Each protocol's own Python client, behind one interface."""

from typing import Any

import msgpack
import msgpack_numpy
import numpy as np
import tritonclient.grpc as triton
import zmq
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from tritonclient.utils import np_to_triton_dtype

Arrays = dict[str, np.ndarray]


class Triton:
    def __init__(self, address: str, token: str | None = None) -> None:
        # Otherwise the clients of one process share a connection.
        own_connection = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self.client = triton.InferenceServerClient(
            address.removeprefix("grpc://"), channel_args=own_connection
        )
        self.headers = {"authorization": f"Bearer {token}"} if token else None
        self.starts = True

    def infer(self, arrays: Arrays, model: str = "policy", **options: Any) -> triton.InferResult:
        inputs = [
            triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            for name, array in arrays.items()
        ]
        for tensor, array in zip(inputs, arrays.values(), strict=True):
            tensor.set_data_from_numpy(np.asarray(array))
        return self.client.infer(model, inputs, headers=self.headers, client_timeout=20, **options)

    def act(self, arrays: Arrays) -> Arrays:
        result = self.infer(arrays, sequence_id=1, sequence_start=self.starts)
        self.starts = False
        return {own.name: result.as_numpy(own.name) for own in result.get_response().outputs}

    def reset(self) -> None:
        self.starts = True


class Groot:
    def __init__(self, address: str, token: str | None = None) -> None:
        self.socket = zmq.Context.instance().socket(zmq.REQ)
        self.socket.rcvtimeo, self.socket.linger = 20_000, 0
        self.socket.connect(address.replace("zmq", "tcp"))
        self.token = token

    def send(self, message: bytes) -> Any:
        self.socket.send(message)
        reply = msgpack.unpackb(self.socket.recv(), object_hook=msgpack_numpy.decode)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply

    def ask(self, endpoint: str, data: Any = None) -> Any:
        request = {"endpoint": endpoint, "data": data, "api_token": self.token}
        return self.send(msgpack.packb(request, default=msgpack_numpy.encode))

    def act(self, arrays: Arrays) -> Arrays:
        action, info = self.ask("get_action", {"observation": arrays, "options": None})
        assert info["server_timing"]["infer_ms"] > 0
        return action

    def reset(self) -> None:
        self.ask("reset", {"options": None})


class Openpi:
    def __init__(self, address: str, token: str | None = None) -> None:
        self.policy = WebsocketClientPolicy(address, api_key=token)

    def act(self, arrays: Arrays) -> Arrays:
        reply = self.policy.infer({**arrays, "prompt": "stay upright"})
        assert reply["server_timing"]["infer_ms"] > 0
        return reply

    def reset(self) -> None:
        self.policy.infer({"reset": True})


def connect(address: str, token: str | None = None) -> Triton | Groot | Openpi:
    return {"grpc": Triton, "zmq": Groot, "ws": Openpi}[address.split(":")[0]](address, token)
