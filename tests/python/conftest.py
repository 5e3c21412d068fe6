import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest


def rldb(*arguments):
    done = subprocess.run(
        ["rldb", *map(str, arguments)], capture_output=True, check=False, text=True
    )
    assert done.returncode == 0, done.stderr


def run_in_batches(path):
    """The file passes ONNX's own checker, and takes any batch in Python's ONNX Runtime."""
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    assert session.get_outputs()[0].name == "action"
    for batch in (1, 2, 32):
        feeds = {}
        for port in onnx.load(path).graph.input:
            tensor = port.type.tensor_type
            shape = [batch if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
            feeds[port.name] = np.ones(
                shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            )
        assert len(session.run(["action"], feeds)[0]) == batch


@pytest.fixture
def check_export(tmp_path):
    """Exports a file, and verifies the result against a golden on every backend."""

    def check(source, golden, *flags):
        assert len(np.unique(np.load(golden)["actions"])) > 1, "constant actions prove nothing"
        exported = tmp_path / "exported.onnx"
        rldb("export", source, exported, *flags)
        run_in_batches(exported)
        backends = [f"--backend={name}" for name in ("native", "ort", "tract")]
        rldb("verify", exported, "--golden", golden, *backends)

    return check
