"""Quantized graphs of many forms, against ONNX's checker and Python's ONNX Runtime."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

MODES = ("dynamic", "static", "weights", "fp16")
BACKENDS = ("native", "ort", "tract")


class Net:
    """A graph under construction, with random weights."""

    def __init__(self, shape, opset=17):
        self.shape, self.opset = shape, opset
        self.nodes, self.stored = [], []
        self.random = np.random.default_rng(0)

    def constant(self, values, dtype=np.float32):
        name = f"c{len(self.stored)}"
        self.stored.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def weights(self, *shape, depth=32):
        return self.constant(self.random.normal(size=shape) / depth**0.5)

    def op(self, kind, *inputs, outputs=1, **attributes):
        # The quantizer's own names are of this form, and must not clash.
        names = [f"q{len(self.nodes) * 3 + place}" for place in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def dense(self, value, inputs, outputs):
        weights = self.weights(outputs, inputs, depth=inputs)
        return self.op("Gemm", value, weights, self.weights(outputs), transB=1)

    def model(self, action, shape):
        self.nodes.append(helper.make_node("Identity", [action], ["action"]))
        ports = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)]
            for name, dims in (("obs", self.shape), ("action", shape))
        ]
        graph = helper.make_graph(self.nodes, "policy", *ports, self.stored)
        opsets = [helper.make_opsetid("", self.opset)]
        version = helper.find_min_ir_version_for(opsets)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version, doc_string="Hi")
        helper.set_model_props(model, {"robot": "go1"})
        return model


def gemm_forms():
    net = Net(["batch", 40], opset=21)
    bias = net.weights(1, 48)
    x = net.op("Gemm", "obs", net.weights(40, 48), bias, alpha=0.7, beta=-2.0)
    x = net.op("Transpose", net.op("Relu", x))
    x = net.op("Gemm", x, net.weights(48, 48), net.constant(0.3), transA=1, transB=1, beta=0.5)
    x = net.op("Gemm", net.op("Tanh", x), net.op("Transpose", net.weights(48, 48)), x, beta=0.5)
    return net.model(net.op("Gemm", x, net.op("Identity", net.weights(48, 36))), ["batch", 36])


def matmul_forms():
    net = Net(["batch", 3, 40])
    held = numpy_helper.from_array(net.random.normal(size=(40, 48)).astype(np.float32) / 6)
    x = net.op("MatMul", "obs", net.op("Constant", value=held))
    x = net.op("Relu", net.op("Add", net.weights(48), x))
    x = net.op("MatMul", net.op("Flatten", x), net.weights(144, 40))
    return net.model(x, ["batch", 40])


def no_batch_axis():
    net = Net([40])
    x = net.op("Tanh", net.op("MatMul", net.weights(48, 40), "obs"))
    return net.model(net.op("MatMul", x, net.weights(48, 36)), [36])


def shared_weights():
    net, x = Net(["batch", 64]), "obs"
    weights, bias = net.weights(64, 64, depth=64), net.weights(64)
    for _ in range(4):
        x = net.op("Relu", net.op("Gemm", x, weights, bias))
    return net.model(x, ["batch", 64])


def vanished_channels():
    net = Net(["batch", 40])
    weights = net.random.normal(size=(48, 40)) / 6
    weights[0], weights[1] = 0, weights[1] * 1e-12
    x = net.op("Gemm", "obs", net.constant(weights), net.constant(np.full(48, 0.77)), transB=1)
    return net.model(net.dense(net.op("Relu", x), 48, 36), ["batch", 36])


def convolutions():
    net = Net(["batch", 4, 9, 8])
    x = net.op("Conv", "obs", net.weights(16, 4, 3, 3), net.weights(16), pads=[1, 0, 1, 2])
    weights = net.weights(16, 8, 3, 2)
    x = net.op("Conv", net.op("Relu", x), weights, group=2, strides=[2, 1], dilations=[1, 2])
    x = net.op("Reshape", net.op("Relu", x), net.constant([0, 16, -1], np.int64))
    x = net.op("Conv", x, net.weights(8, 16, 3), net.weights(8), auto_pad="SAME_UPPER")
    return net.model(net.op("Flatten", x), ["batch", 192])


def recurrent(kinds):
    net = Net(["batch", 3, 40])
    x = net.op("Transpose", "obs", perm=[1, 0, 2])
    for kind, directions, attributes in kinds:
        size = 40 // directions
        rows = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * size
        shapes = [(rows, 40), (rows, size), (2 * rows,)]
        weights = [net.weights(directions, *shape) for shape in shapes]
        x = net.op(kind, x, *weights, hidden_size=size, **attributes)
        x = net.op("Transpose", x, perm=[0, 2, 1, 3])
        x = net.op("Reshape", x, net.constant([3, -1, 40], np.int64))
    return net.model(net.op("Transpose", x, perm=[1, 0, 2]), ["batch", 3, 40])


def lstm_and_grus():
    both_ways = {"direction": "bidirectional"}
    return recurrent(
        [("LSTM", 2, both_ways), ("GRU", 1, {}), ("GRU", 1, {"linear_before_reset": 1})]
    )


def plain_rnn():
    return recurrent([("RNN", 1, {})])


def opset_9():
    net = Net(["batch", 40], opset=9)
    x = net.op("Clip", net.dense("obs", 40, 48), min=-1.0, max=1.5)
    left, right = net.op("Split", net.op("Dropout", x, ratio=0.5), outputs=2, axis=1, split=[8, 40])
    left = net.op("Pad", net.op("Softmax", left), pads=[0, 1, 0, 1], value=0.5)
    right = net.op("Reshape", right, net.constant([-1, 4, 10], np.int64))
    right = net.op("Slice", net.op("LogSoftmax", right), starts=[1], ends=[3], axes=[1])
    x = net.op("Add", right, net.op("Unsqueeze", left, axes=[1]))
    x = net.op("Squeeze", net.op("ReduceSum", x, axes=[1]), axes=[1])
    return net.model(x, ["batch", 10])


def beyond_fp16():
    """A masked softmax, and a normalisation whose variance is often zero, between two layers."""
    net = Net(["batch", 40])
    x = net.op("Relu", net.dense("obs", 40, 48))
    spread = net.op("Sqrt", net.op("Add", net.op("Mul", x, x), net.constant(1e-8)))
    small = net.op("Mul", net.op("Div", x, spread), x)
    blocked = net.op("Mul", net.op("Relu", net.op("Sign", net.weights(48))), net.constant(1e8))
    x = net.op("Add", small, net.op("Softmax", net.op("Sub", x, blocked)))
    return net.model(net.dense(x, 48, 36), ["batch", 36])


FORMS = [gemm_forms, matmul_forms, no_batch_axis, shared_weights, vanished_channels, convolutions]
FORMS += [lstm_and_grus, plain_rnn, opset_9, beyond_fp16]


def rldb(*arguments):
    done = subprocess.run(
        ["rldb", *map(str, arguments)], capture_output=True, check=False, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[0])


def noise(model, count, seed):
    """Independent calls of batch size 1, by the name of their input."""
    random, calls = np.random.default_rng(seed), {}
    for port in model.graph.input:
        shape = [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim]
        calls[port.name] = random.normal(size=[count, *shape]).astype(np.float32)
    return calls


def each_call(calls):
    count = len(next(iter(calls.values())))
    return ({name: values[at] for name, values in calls.items()} for at in range(count))


def act(path, calls, optimized=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return np.array([session.run(None, call)[0] for call in each_call(calls)])


def quantize(source, folder, mode, calls):
    np.savez(folder / "calls.npz", **{f"in.{name}": values for name, values in calls.items()})
    result = folder / "result.onnx"
    flags = ["--mode", mode, "--output", result, "--calibration-file", folder / "calls.npz"]
    report = rldb("quantize", source, *flags)["quantization"]
    onnx.checker.check_model(result, full_check=True)
    return result, report


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("form", FORMS)
def test_a_quantized_graph_is_standard_and_acts_like_its_source_everywhere(form, mode, tmp_path):
    model, source = form(), tmp_path / "source.onnx"
    onnx.save(model, source)
    calls = noise(model, 200, seed=1)
    result, report = quantize(source, tmp_path, mode, calls)
    assert all(layer["precision"] != "fp32" for layer in report["layers"])
    assert report["size_after_bytes"] < 0.75 * source.stat().st_size

    written = onnx.load(result)
    assert (written.graph.input, written.graph.output) == (model.graph.input, model.graph.output)
    assert (written.doc_string, written.metadata_props[0].value) == ("Hi", "go1")
    assert {node.domain for node in written.graph.node} == {""}

    calls = {"obs": calls["obs"][:8]}
    exact, actions = act(source, calls), act(result, calls)
    assert np.std(actions - exact) < (0.003 if mode == "fp16" else 0.04) * np.std(exact)
    # FP16 runtimes differ in where they round.
    atol = 0.02 if mode == "fp16" else 1e-4
    np.testing.assert_allclose(act(result, calls, optimized=True), actions, atol=atol)
    np.savez(tmp_path / "golden.npz", **{"in.obs": calls["obs"], "out.action": actions})
    backends = [f"--backend={name}" for name in BACKENDS if (name, form) != ("native", plain_rnn)]
    rldb("verify", result, "--golden", tmp_path / "golden.npz", "--atol", atol, *backends)


@pytest.mark.parametrize("form", [gemm_forms, no_batch_axis, convolutions, lstm_and_grus])
def test_calibration_halves_the_held_out_error_when_observations_are_correlated(form, tmp_path):
    model, source = form(), tmp_path / "source.onnx"
    onnx.save(model, source)
    patterns = noise(model, 2, seed=1)["obs"]
    mixes = np.random.default_rng(2).normal(size=(600, 2)).astype(np.float32)
    rows = 1 + np.tensordot(mixes, patterns, axes=1) / 4
    compensated, _ = quantize(source, tmp_path, "weights", {"obs": rows[:500]})
    rldb("quantize", source, "--mode", "weights", "--output", tmp_path / "nearest.onnx")
    exact, *others = (
        act(path, {"obs": rows[500:]}) for path in (source, compensated, tmp_path / "nearest.onnx")
    )
    with_data, without = (np.mean((actions - exact) ** 2) for actions in others)
    assert with_data < without / 2


def test_static_graphs_have_the_form_that_tensorrt_takes(tmp_path):
    model = convolutions()
    onnx.save(model, tmp_path / "source.onnx")
    result, _ = quantize(tmp_path / "source.onnx", tmp_path, "static", noise(model, 8, seed=1))
    graph = onnx.load(result).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    pairs = [node for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(pairs) == 9
    for node in pairs:
        zeros = stored[node.input[2]]
        assert zeros.dtype == np.int8 and not zeros.any()
        if node.input[0] in stored:
            assert zeros.shape == stored[node.input[0]].shape[:1]
    biases = [name for node in graph.node if node.op_type == "Conv" for name in node.input[2:]]
    assert [stored[name].dtype for name in biases] == [np.float32] * 2


class Reader(quantization.CalibrationDataReader):
    def __init__(self, calls):
        self.calls = each_call(calls)

    def get_next(self):
        return next(self.calls, None)


@pytest.mark.skipif("RLDB_TEST_DATA" not in os.environ, reason="needs RLDB_TEST_DATA")
@pytest.mark.parametrize("rows", [8, 300])
@pytest.mark.parametrize("name", ["limx_tron1_policy_nobatch", "playground_go1_tf2onnx"])
def test_held_out_error_is_within_a_tenth_of_onnx_runtimes_quantizer(name, rows, tmp_path):
    source = Path(os.environ["RLDB_TEST_DATA"]) / "onnx" / f"{name}.onnx"
    model = onnx.version_converter.convert_version(onnx.load(source), 13)
    calls, held_out = noise(model, rows, seed=1), noise(model, 200, seed=2)
    exact, theirs = act(source, held_out), tmp_path / "theirs.onnx"

    def mse(path):
        # Only the optimizer keeps the sums of their dynamic form from saturating.
        return np.mean((act(path, held_out, optimized=True) - exact) ** 2)

    quantization.quantize_dynamic(model, theirs, per_channel=True)
    assert mse(quantize(source, tmp_path, "dynamic", calls)[0]) <= 1.1 * mse(theirs)
    model = onnx.version_converter.convert_version(onnx.load(source), 13)
    settings = {"ActivationSymmetric": True, "QuantizeBias": False}
    quantization.quantize_static(
        model, theirs, Reader(calls), per_channel=True, extra_options=settings
    )
    assert mse(quantize(source, tmp_path, "static", calls)[0]) <= 1.1 * mse(theirs)
