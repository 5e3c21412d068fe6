"""A graph with its inputs and the outputs that are due, and how a backend is judged on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from .plugin import Array, Crashed, Declined, Plugin

Verdict = Literal["right", "declined", "wrong", "crashed"]


@dataclass(frozen=True)
class Case:
    name: str
    model: ModelProto
    inputs: Sequence[Array]
    outputs: Sequence[Array]
    rtol: float
    atol: float
    # The graph draws random numbers, so only the outputs' types and shapes are known.
    samples: bool = False

    def judge(self, plugin: Plugin) -> tuple[Verdict, str]:
        try:
            results = plugin.run(self.model.SerializeToString(), self.inputs)
        except Declined as reason:
            return "declined", str(reason)
        except Crashed as crash:
            return "crashed", str(crash)
        for port, result, due in zip(self.model.graph.output, results, self.outputs, strict=True):
            if difference := self._difference(result, due):
                return "wrong", f"'{port.name}' {difference}"
        return "right", ""

    def _difference(self, result: Array, due: Array) -> str | None:
        if (result.dtype, result.shape) != (due.dtype, due.shape):
            return f"is {result.dtype} {result.shape}, not {due.dtype} {due.shape}"
        if due.dtype.kind == "f":
            # ONNX's references round each step to float16, and a backend may round only the last.
            least = 2 * float(np.finfo(np.float16).eps) if due.dtype == np.float16 else 0
            rtol, atol = max(self.rtol, least), max(self.atol, least / 2)
            agrees = np.isclose(result.astype(float), due.astype(float), rtol, atol, equal_nan=True)
        else:
            agrees = result == due
        if self.samples or agrees.all():
            return None
        at = tuple(map(int, np.argwhere(~agrees)[0]))
        return f"has {result[at]} at {at}, not {due[at]}; {np.sum(~agrees)} of {due.size} differ"


def port(name: str, array: Array) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


def model_of(
    nodes: Sequence[NodeProto],
    inputs: dict[str, Array],
    constants: dict[str, Array],
    outputs: Sequence[ValueInfoProto],
    opset: int,
) -> ModelProto:
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    ports = [port(name, array) for name, array in inputs.items()]
    graph = helper.make_graph(nodes, "case", ports, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
