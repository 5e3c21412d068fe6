"""The student: an MLP with ELUs, as rsl_rl trains them, with its optimiser and its ONNX file."""

from itertools import pairwise

import numpy as np
import onnx
from gait import Array
from onnx import helper, numpy_helper

BATCH = 256


class Network:
    def __init__(self, widths: list[int], random: np.random.Generator) -> None:
        self.random = random
        self.weights = [
            random.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
            for inputs, outputs in pairwise(widths)
        ]
        self.biases = [np.zeros(outputs, np.float32) for outputs in widths[1:]]

    def activations(self, observations: Array) -> list[Array]:
        """The input, and each layer's output."""
        values: list[Array] = [observations.astype(np.float32)]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            sums = values[-1] @ weight.T + bias
            is_last = weight is self.weights[-1]
            values.append(sums if is_last else np.maximum(sums, np.exp(np.minimum(sums, 0)) - 1))
        return values

    def act(self, observations: Array) -> Array:
        return self.activations(observations)[-1]

    def gradients(self, observations: Array, actions: Array) -> list[Array]:
        """Of the Huber loss, so that a tumbling robot's wild actions do not outweigh the rest."""
        *inputs, output = self.activations(observations)
        slope = np.clip(output - actions, -0.2, 0.2) / len(actions)
        of_weights: list[Array] = []
        of_biases: list[Array] = []
        for weight, values in zip(self.weights[::-1], inputs[::-1], strict=True):
            of_weights.insert(0, slope.T @ values)
            of_biases.insert(0, slope.sum(axis=0))
            slope = (slope @ weight) * (np.minimum(values, 0) + 1)
        return of_weights + of_biases

    def fit(self, observations: Array, actions: Array, steps: int, rate: float) -> None:
        """Adam, at a rate that falls to zero."""
        parameters = self.weights + self.biases
        moments = [(np.zeros_like(values), np.zeros_like(values)) for values in parameters]
        for step in range(1, steps + 1):
            rows = self.random.integers(len(actions), size=BATCH)
            gradients = self.gradients(observations[rows], actions[rows])
            size = rate * (1 - step / steps) * min(1, step / 100)
            for values, (mean, square), slope in zip(parameters, moments, gradients, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope * slope - square)
                values -= size * mean / (np.sqrt(square) + 1e-8)

    def to_onnx(self) -> onnx.ModelProto:
        """With the names that PyTorch gives to the layers of a Sequential."""
        nodes, tensors, value = [], [], "obs"
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            names = [f"actor.{2 * layer}.weight", f"actor.{2 * layer}.bias"]
            tensors += list(map(numpy_helper.from_array, (weight, bias), names))
            sums = "actions" if weight is self.weights[-1] else f"linear{layer}"
            nodes.append(helper.make_node("Gemm", [value, *names], [sums], sums, transB=1))
            if sums != "actions":
                value = f"elu{layer}"
                nodes.append(helper.make_node("Elu", [sums], [value], value))
        widths = {"obs": self.weights[0].shape[1], "actions": len(self.biases[-1])}
        observation, action = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width])
            for name, width in widths.items()
        )
        graph = helper.make_graph(nodes, "quadruped", [observation], [action], tensors)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
