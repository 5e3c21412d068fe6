import copy

import numpy as np
import onnxruntime
import pytest
import torch
from rldb_companion import export

from . import modules
from .support import ports, verify

B = "batch"
STARTED = {"started": [B, 1]}
STATES = {
    modules.BufferedLstm: {"hidden": [1, B, 8], "cell": [1, B, 8]},
    modules.LazyLstm: {"memory_0": [2, B, 8], "memory_1": [2, B, 8]},
    modules.ReassignedGru: {"h": [B, 8], **STARTED},
    modules.History: {"frames": [B, 4, 6], "lastaction": [B, 3]},
    modules.FilledWithTheFirstFrame: {"frames_0": [B, 6], "frames_1": [B, 6], **STARTED},
    modules.Clock: {"ticks": [1], "started": [1, 1]},
    modules.Peak: {"peak": [B, 6], **STARTED},
    modules.WritesThroughData: {"smooth": [B, 3]},
    modules.Difference: {"prevobs": [B, 6]},
    modules.Latch: {"mean": [B, 6], "seen": [B, 6], **STARTED},
    modules.Caches: {},
}
SCRIPTABLE = [
    modules.BufferedLstm,
    modules.ReassignedGru,
    modules.History,
    modules.Clock,
    modules.Latch,
]


def play(path, observations):
    """As a robot would: the state starts at zero, and is carried by name."""
    session = onnxruntime.InferenceSession(path)
    state = {
        port.name: np.zeros(
            [1 if size == B else size for size in port.shape],
            port.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32"),
        )
        for port in session.get_inputs()[1:]
    }
    for row in observations:
        names = ["action", *(name.removesuffix("_in") + "_out" for name in state)]
        action, *values = session.run(names, {"observation": row.numpy(), **state})
        state = dict(zip(state, values, strict=True))
        yield action


@pytest.mark.parametrize(
    ("kind", "scripted"), [(kind, False) for kind in STATES] + [(kind, True) for kind in SCRIPTABLE]
)
def test_state_becomes_explicit_and_follows_a_long_episode(kind, scripted):
    module = torch.jit.script(kind()) if scripted else kind()
    assert export(module, "p.onnx", obs_shape=6).passed

    found = {name[:-3]: shape for name, shape in ports("p.onnx").items() if name.endswith("_in")}
    assert found == STATES[kind]
    observations = torch.randn(200, 1, 6)
    observations[100, 0, 0] = 80
    with torch.no_grad():
        expected = [module(row).numpy().copy() for row in observations]
    np.testing.assert_allclose(list(play("p.onnx", observations)), expected, atol=2e-5)
    verify("p.onnx")


def test_state_that_is_not_zero_is_pointed_out():
    (warning,) = export(modules.ReassignedGru(), "p.onnx", obs_shape=6).warnings
    assert "values now in h, which are not zero" in warning


def test_state_can_be_an_argument():
    shapes = {"obs": 6, "h_in": (1, 1, 8), "c_in": (1, 1, 8)}
    report = export(modules.TakesState(), "p.onnx", obs_shape=shapes)
    assert (report.passed, report.warnings) == (True, ())
    assert list(ports("p.onnx")) == ["observation", "h_in", "c_in", "action", "h_out", "c_out"]
    verify("p.onnx")


def test_a_module_in_training_is_left_as_it_was():
    module = torch.nn.Sequential(torch.nn.Dropout(), modules.LazyLstm(), modules.Caches())
    module[2].net[0] = torch.nn.Linear(3, 16)
    module(torch.randn(1, 6))
    weights, memory = copy.deepcopy(module.state_dict()), module[1].memory
    values, random = memory[0].detach().clone(), torch.get_rng_state()

    assert export(module, "p.onnx", obs_shape=6).passed
    assert all(part.training for part in module.modules())
    assert module[1].memory is memory and torch.equal(memory[0], values)
    torch.testing.assert_close(module.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random) and torch.is_grad_enabled()


def test_torchscript_output_takes_its_state_as_arguments():
    module = modules.History()
    assert export(module, "p.pt", obs_shape=6).passed
    saved, state = torch.jit.load("p.pt"), [torch.zeros(1, 4, 6), torch.zeros(1, 3)]
    for row in torch.randn(10, 1, 6):
        action, *state = saved(row, *state)
        torch.testing.assert_close(action, module(row))
