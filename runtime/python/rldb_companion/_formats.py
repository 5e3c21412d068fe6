"""Writes a step as ONNX or TorchScript, and loads those bytes again to run them."""

import io
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx
import torch

from ._errors import explained
from ._policy import Array
from ._step import Port, Step

# From a step's inputs to its action, followed by its new state.
Runner = Callable[[Sequence[Array]], Sequence[Array]]

OPSETS = range(11, 21)


def _example(step: Step) -> tuple[torch.Tensor, ...]:
    return tuple(port.zeros(2) for port in step.observations + step.states)


def _inputs(step: Step) -> dict[str, Port]:
    return {p.name: p for p in step.observations} | {f"{p.name}_in": p for p in step.states}


def _outputs(step: Step) -> dict[str, Port]:
    return {p.name: p for p in step.results} | {f"{p.name}_out": p for p in step.states}


def to_onnx(step: Step, opset: int, metadata: Mapping[str, str]) -> bytes:
    inputs, outputs, file = _inputs(step), _outputs(step), io.BytesIO()
    axes = {n: {p.batch_axis: "batch"} for n, p in inputs.items() if p.batch_axis is not None}
    remedy = "try a higher --opset, or replace that operator"
    with explained(f"PyTorch cannot write this module as ONNX opset {opset}", remedy):
        torch.onnx.export(
            step,
            _example(step),
            file,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=opset,
            dynamo=False,
        )
        model = onnx.load_from_string(file.getvalue())
        # PyTorch drops inputs that are not used, and makes up names for the sizes of outputs.
        for declared, ports in ((model.graph.input, inputs), (model.graph.output, outputs)):
            del declared[:]
            declared.extend(_declaration(name, port) for name, port in ports.items())
        model.producer_name, model.producer_version = "rldb", ""
        onnx.helper.set_model_props(model, dict(metadata))
        onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString(deterministic=True))


def _declaration(name: str, port: Port) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(port.zeros(1).numpy().dtype)
    shape = ["batch" if axis == port.batch_axis else size for axis, size in enumerate(port.shape)]
    return onnx.helper.make_tensor_value_info(name, element, shape)


def onnx_runner(model: bytes, step: Step) -> Runner:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Failures arrive as exceptions, and some are expected while candidates are tried.
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [name for name in _outputs(step) if name != "scores"]
    return lambda values: session.run(names, dict(zip(_inputs(step), values, strict=True)))


class _ScriptedStep(torch.nn.Module):
    def __init__(self, step: Step) -> None:
        super().__init__()
        self.step = step

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, ...]:
        outputs = self.step(*inputs)
        return (outputs[0], *outputs[len(self.step.results) :]) if self.step.states else outputs[0]


def to_torchscript(step: Step) -> bytes:
    traced, file = io.BytesIO(), io.BytesIO()
    with explained("PyTorch cannot write this module as TorchScript"):
        module = torch.jit.trace(_ScriptedStep(step).eval(), _example(step), check_trace=False)
        torch.jit.save(module, traced)
    # The debugging records name temporary files, so they would differ from run to run.
    with zipfile.ZipFile(traced) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):
                target.writestr(zipfile.ZipInfo(name), source.read(name))
    return file.getvalue()


def torchscript_runner(model: bytes) -> Runner:
    module = torch.jit.load(io.BytesIO(model))

    def run(values: Sequence[Array]) -> list[Array]:
        outputs = module(*(torch.from_numpy(np.array(x)) for x in values))
        return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run
