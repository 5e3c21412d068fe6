"""Runs a graph on a backend's plugin, through the C table of rldb_backend.h."""

import ctypes
import os
import pickle
import signal
import tempfile
import traceback
from collections.abc import Sequence
from ctypes import CFUNCTYPE, byref, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.helper import tensor_dtype_to_np_dtype

Array = NDArray[Any]

PATIENCE_S = 120
OUTPUTS = 1


class Declined(Exception):
    """The backend refused the graph or its data, and said why."""


class Crashed(Exception):
    """It panicked, died or hung."""


class Request(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("location", c_char_p),
        ("graph", c_char_p),
        ("graph_size", c_size_t),
        ("batch_size", c_size_t),
        ("threads", c_size_t),
        ("options_and_progress", c_void_p * 4),
    ]


class TensorInfo(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("shape", ctypes.POINTER(c_size_t)),
        ("rank", c_size_t),
        ("data_type", c_int32),
    ]


class Table(ctypes.Structure):
    _fields_ = [
        ("version_and_size", c_uint32 * 2),
        ("descriptions", c_char_p * 5),
        ("free_message_and_probe", c_void_p * 2),
        ("load", CFUNCTYPE(c_char_p, c_void_p, c_void_p)),
        ("unload", c_void_p),
        ("tensor_count", CFUNCTYPE(c_size_t, c_void_p, c_int32)),
        ("tensor_info", CFUNCTYPE(c_char_p, c_void_p, c_int32, c_size_t, c_void_p)),
        ("bind", CFUNCTYPE(c_char_p, c_void_p, c_void_p, c_size_t, c_void_p, c_size_t)),
        ("run", CFUNCTYPE(c_char_p, c_void_p)),
    ]


def check(message: bytes | None) -> None:
    if message is not None:
        raise Declined(message.decode(errors="replace"))


def aligned_zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    size = int(np.prod(shape)) * dtype.itemsize
    room = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, room, offset=-room.ctypes.data % 64)


def buffers(arrays: Sequence[Array]) -> Any:
    pairs = [number for array in arrays for number in (array.ctypes.data, array.nbytes)]
    return (c_size_t * len(pairs))(*pairs)


class Plugin:
    def __init__(self, path: Path) -> None:
        get_backend = ctypes.CDLL(str(path)).rldb_get_backend
        get_backend.restype = ctypes.POINTER(Table)
        self.table = get_backend().contents

    def run(self, graph: bytes, inputs: Sequence[Array]) -> list[Array]:
        """The work is done in a child process, so that a crash costs one case."""
        with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as errors:
            child = os.fork()
            if child == 0:
                try:
                    os.dup2(errors.fileno(), 2)
                    signal.alarm(PATIENCE_S)
                    try:
                        pickle.dump(self._run_here(graph, inputs), answer)
                    except Declined as reason:
                        pickle.dump(reason, answer)
                    answer.flush()
                except Exception:  # noqa: BLE001 - the parent reports what is printed.
                    traceback.print_exc()
                finally:
                    os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            errors.seek(0)
            # The table turns a panic into an error, but Rust has printed it by then.
            if (printed := errors.read().decode(errors="replace")) or status != 0:
                raise Crashed(" ".join(printed.split()) or signal.Signals(-status).name)
            answer.seek(0)
            outputs: list[Array] | Declined = pickle.load(answer)
        if isinstance(outputs, Declined):
            raise outputs
        return outputs

    def _run_here(self, graph: bytes, inputs: Sequence[Array]) -> list[Array]:
        model = c_void_p()
        request = Request(ctypes.sizeof(Request), 0, b"case.onnx", graph, len(graph), 1, 1)
        check(self.table.load(byref(request), byref(model)))
        given = [aligned_zeros(array.shape, array.dtype) for array in inputs]
        outputs = []
        for index in range(self.table.tensor_count(model, OUTPUTS)):
            info = TensorInfo()
            check(self.table.tensor_info(model, OUTPUTS, index, byref(info)))
            dtype = tensor_dtype_to_np_dtype(info.data_type)
            outputs.append(aligned_zeros(info.shape[: info.rank], dtype))
        check(self.table.bind(model, buffers(given), len(given), buffers(outputs), len(outputs)))
        # A first run on zeros shows up anything that is kept between runs. It may well be refused.
        self.table.run(model)
        for buffer, array in zip(given, inputs, strict=True):
            buffer[...] = array
        check(self.table.run(model))
        return outputs
