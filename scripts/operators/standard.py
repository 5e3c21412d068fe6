"""The ONNX project's own tests of its operators, from the onnx package."""

import warnings
from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from .case import Case, port
from .plugin import Array

# ONNX's tolerance is all but purely relative, which no float32 sum near zero can meet.
LEAST_ATOL = 1e-6


def plain(value: object) -> Array | None:
    """Nothing for a sequence, a string, or a float that NumPy lacks: no buffer holds those."""
    if isinstance(value, TensorProto):
        value = numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    return np.asarray(value) if value.dtype.isbuiltin == 1 and value.dtype.kind in "biuf" else None


def cases() -> Iterator[Case]:
    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    for test in tests:
        assert test.model is not None and test.data_sets is not None
        given, due = ([plain(value) for value in side] for side in test.data_sets[0])
        inputs, outputs = ([x for x in side if x is not None] for side in (given, due))
        if len(inputs) < len(given) or len(outputs) < len(due):
            continue
        operators = [node.op_type for node in test.model.graph.node]
        samples = any(name.startswith(("Random", "Bernoulli", "Multinomial")) for name in operators)
        atol = max(test.atol, LEAST_ATOL)
        # Backends take other paths for weights than for inputs, and fold what is all constant.
        for count in sorted({0, min(1, len(inputs)), len(inputs)}):
            model = with_inputs(test.model, inputs, count)
            name = f"{test.name} with {count} of {len(inputs)} inputs"
            yield Case(name, model, inputs[:count], outputs, test.rtol, atol, samples)


def with_inputs(original: ModelProto, values: list[Array], count: int) -> ModelProto:
    """The first few inputs get fixed shapes, and the others become weights."""
    model = ModelProto()
    model.CopyFrom(original)
    named = [(info.name, value) for info, value in zip(model.graph.input, values, strict=True)]
    del model.graph.input[:]
    model.graph.input.extend(port(name, value) for name, value in named[:count])
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in named[count:])
    return model
