"""Runs a d3rlpy Decision Transformer, with a history for each slot.

After the first request, each is a slot as a u64, and then either a seed as a u64, or the last
reward and an observation as f64. The answer to the second kind is an action as f64.
"""

from __future__ import annotations

import contextlib
import io
import json
import pickle
import struct
from typing import Any, NoReturn

# Its imports announce that Gym is retired, which nobody here can help.
with contextlib.redirect_stderr(io.StringIO()):
    import d3rlpy
import numpy as np
import torch

from rldb_gym._errors import Fault, Refusal
from rldb_gym._link import Link

RESET = struct.Struct("<QQ")
ACT = struct.Struct("<Qd")


def serve(link: Link, cleanup: contextlib.ExitStack) -> None:
    path, target_return, count = link.receive_json()
    try:
        algo = _load(path)
    except Exception as error:
        raise Fault(f"loading {path}, d3rlpy {d3rlpy.__version__}") from error
    shape = tuple(algo.impl.observation_shape)
    link.send_json(
        {
            "algo": algo.config.get_type(),
            "observation_shape": shape,
            "action_size": algo.impl.action_size,
            "is_discrete": algo.get_action_type() == d3rlpy.ActionSpace.DISCRETE,
        }
    )
    actors = [Actor(algo, target_return) for _ in range(count)]
    while True:
        request = link.receive()
        if len(request) == RESET.size:
            slot, seed = RESET.unpack(request)
            actors[slot].reset(seed)
            link.send(b"")
        else:
            slot, reward = ACT.unpack_from(request)
            values = np.frombuffer(request, np.float64, offset=ACT.size)
            action = actors[slot].act(values.astype(np.float32).reshape(shape), reward)
            link.send(np.asarray(action, np.float64).tobytes())


class Actor:
    """d3rlpy draws discrete actions from NumPy's global generator, so each slot keeps its state."""

    def __init__(self, algo: Any, target_return: float) -> None:
        self._wrapper = algo.as_stateful_wrapper(float(target_return))
        self.reset(seed=0)

    def reset(self, seed: int) -> None:
        self._wrapper.reset()
        self._generator = np.random.RandomState(seed % 2**32).get_state()

    def act(self, observation: Any, last_reward: float) -> Any:
        np.random.set_state(self._generator)
        action = self._wrapper.predict(observation, last_reward)
        self._generator = np.random.get_state()
        return action


class DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _load(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            saved = DataUnpickler(file).load()
        config, weights = saved["config"], saved["torch"]
        kind = json.loads(config)["config"]["type"]
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # noqa: BLE001
        raise Refusal(
            f"{path} is not a d3rlpy model ({error}); --target-return is only for a Decision "
            "Transformer in a .d3 file"
        ) from None
    described = d3rlpy.base.LearnableConfigWithShape.deserialize(config)
    if not isinstance(described.config, d3rlpy.algos.TransformerConfig):
        raise Refusal(f"{path} holds {kind}, not a Decision Transformer; drop --target-return")
    if not all(isinstance(size, int) for size in described.observation_shape):
        raise Refusal(f"{path} takes a tuple of observations, which is not supported")
    algo = described.create("cpu:0")
    algo.impl.load_model(_only_tensors(path, weights))
    return algo


def _only_tensors(path: str, weights: bytes) -> io.BytesIO:
    """d3rlpy's own `torch.load` runs code in older PyTorch, so it gets a copy that holds none."""
    try:
        states = torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise Refusal(
            f"the weights in {path} are damaged, or hold code, which is not run"
        ) from None
    copy = io.BytesIO()
    torch.save(states, copy)
    copy.seek(0)
    return copy
