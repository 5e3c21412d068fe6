"""`rldb export`, as a user runs it. Each call starts PyTorch, so each test asks several things."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from . import modules
from .support import ports, rldb, verify

FACTORY = """
import torch
print("imported")

def build():
    return torch.nn.Sequential(torch.nn.Linear(6, 16), torch.nn.ELU(), torch.nn.Linear(16, 3))

def broken():
    return 1 / 0
"""


def failure(*arguments, **environment):
    (record,) = rldb("export", *arguments, "-o", "p.onnx", status=2, **environment)
    assert not Path("p.onnx").exists()
    return record["message"]


@pytest.mark.parametrize("output", ["p.onnx", "out.pt"])
def test_torchscript_exports_are_byte_identical(output):
    torch.jit.script(modules.BufferedLstm()).save("lstm.pt")
    files = []
    for _ in range(2):
        (record,) = rldb("export", "lstm.pt", output, "--obs-shape", "6")
        assert record["passed"] and record["mean_abs_diff"] <= record["max_abs_diff"] < 1e-5
        files.append([Path(name).read_bytes() for name in (output, record["golden"])])
    assert files[0] == files[1]


def test_a_factory_takes_its_checkpoint_and_bounds_and_leaves_no_litter():
    Path("policy.py").write_text(FACTORY)
    trained = modules.mlp()
    torch.save({"model_state_dict": trained.state_dict(), "iteration": 7}, "last.pth")
    flags = "--checkpoint last.pth --obs-shape 6 --action-low -0.25 --action-high 1,2,inf"
    (record,) = rldb("export", "policy:build", "p.onnx", *flags.split(), PYTHONDONTWRITEBYTECODE="")

    assert record["built_in"] == ["actions clipped from -0.25 to [1, 2, inf]"]
    assert sorted(os.listdir()) == ["last.pth", "p.golden.npz", "p.onnx", "policy.py"]
    assert ports("p.onnx") == {"observation": ["batch", 6], "action": ["batch", 3]}
    golden = np.load("p.golden.npz")
    actions = trained(torch.from_numpy(golden["observations"])).detach().numpy()
    np.testing.assert_allclose(golden["actions"], actions.clip(-0.25, [1, 2, np.inf]), atol=1e-6)
    verify("p.onnx")


def test_an_error_in_the_users_code_shows_only_their_lines():
    Path("policy.py").write_text(FACTORY)
    message = failure("policy.py:broken", "--obs-shape", "6")
    assert "ZeroDivisionError" in message and "return 1 / 0" in message
    assert "rldb_companion" not in message


def test_a_failed_check_has_status_1():
    torch.jit.trace(modules.Around(lambda f, x: f(x.sqrt())), torch.ones(1, 6)).save("nan.pt")
    (record,) = rldb("export", "nan.pt", "p.onnx", "--obs-shape", "6", status=1)
    assert record["passed"] is False and "max_abs_diff" not in record


def test_an_interpreter_without_torch_is_told_how_to_get_it():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    assert "rldb install torch" in failure("m:f", "--python", "bare/bin/python")
    assert "does not start" in failure("m:f", RLDB_PYTHON="./absent")


def test_the_private_environment_is_used_once_it_has_torch():
    Path("home/venv/lib/python3/site-packages/torch").mkdir(parents=True)
    assert "home/venv/bin/python" in failure(
        "m:f", RLDB_PYTHON="", RLDB_HOME=Path("home").absolute()
    )
