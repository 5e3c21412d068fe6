"""Runs the real programs, which scripts/test-companion puts on the PATH."""

import json
import os
import subprocess
from pathlib import Path

import onnx
import pytest
from rldb_companion._convert import convert, undisturbed
from rldb_companion._sources import Source, load


def rldb(*arguments, status=0, **environment):
    """Returns the records. Anything else on standard output fails the test."""
    command = ["rldb", *map(str, arguments)]
    env = {**os.environ, **environment}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def verify(model, golden=None, backends=("native", "tract", "ort")):
    golden = golden or Path(model).with_suffix(".golden.npz")
    records = rldb(
        "verify", model, "--golden", golden, *(f for b in backends for f in ("--backend", b))
    )
    assert [record["backend"]["name"] for record in records] == list(backends)


def ports(path):
    """The shape of each input and output, in order."""
    graph = onnx.load(path).graph
    return {
        port.name: [axis.dim_param or axis.dim_value for axis in port.type.tensor_type.shape.dim]
        for port in [*graph.input, *graph.output]
    }


def reference_data(name):
    if not os.environ.get("RLDB_TEST_DATA"):
        pytest.skip(f"{name}: RLDB_TEST_DATA is not set")
    return Path(os.environ["RLDB_TEST_DATA"], name)


def export_file(name, inputs=(), allow_code=False, vecnormalize=None, algo=None):
    """What `rldb export NAME p.onnx` has the companion do, without starting PyTorch again."""
    with undisturbed():
        policy = load(Source(str(name), list(inputs), None, vecnormalize, algo, allow_code))
        conversion = convert(policy, to_torchscript=False, opset=17)
    Path("p.onnx").write_bytes(conversion.model)
    Path("p.golden.npz").write_bytes(conversion.golden)
    return conversion.report
