"""rldb's own reading of TorchScript, against PyTorch running the same files."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import rldb_companion
import torch
from make_torchscript import EPISODE_STEPS, FORMS, save_all


@pytest.fixture(autouse=True)
def without_pytorch(monkeypatch):
    monkeypatch.setenv("RLDB_PYTHON", "/nowhere/python")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return list(save_all(tmp_path_factory.mktemp("torchscript"), []))


def rldb(*arguments):
    command = ["rldb", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=False, text=True)


def export(path, case, opset=17):
    shapes = (f"--obs-shape={name}={','.join(map(str, s))}" for name, s in case.shapes.items())
    return rldb("export", path, path.with_suffix(".onnx"), f"--opset={opset}", *shapes)


def play_episodes_as_one_batch(path, golden):
    session = onnxruntime.InferenceSession(path)
    expected = golden["actions"].reshape(-1, EPISODE_STEPS, *golden["actions"].shape[1:])
    feeds = {
        port.name: np.zeros([len(expected) if n == "batch" else n for n in port.shape], np.float32)
        for port in session.get_inputs()
    }
    names = [port.name for port in session.get_outputs()]
    for step in range(EPISODE_STEPS):
        for name in (name for name in feeds if not name.endswith("_in")):
            rows = golden["observations" if name == "observation" else f"obs.{name}"]
            feeds[name] = rows[step::EPISODE_STEPS]
        action, *state = session.run(names, feeds)
        np.testing.assert_allclose(action, expected[:, step], atol=1e-4, err_msg=str(path))
        feeds |= {name[:-4] + "_in": x for name, x in zip(names[1:], state, strict=True)}


@pytest.mark.parametrize("form", FORMS)
def test_each_module_gives_its_actions_on_every_backend_or_is_refused(files, form):
    """The forms of a module have different opsets: the first, the last, and one between."""
    for at, (path, case) in enumerate(pair for pair in files if pair[0].stem.endswith(form)):
        done = export(path, case, (11, 12 + at % 9, 21)[(at + FORMS.index(form)) % 3])
        if case.refusal:
            assert done.returncode == 2 and case.refusal in done.stderr, (path, done.stderr)
            continue
        assert done.returncode == 0, done.stderr
        model, golden = path.with_suffix(".onnx"), path.with_suffix(".golden.npz")
        onnx.checker.check_model(model, full_check=True)
        # The native backend has no product of two computed tensors.
        names = ("ort", "tract") if "attention" in path.stem else ("native", "ort", "tract")
        backends = [f"--backend={name}" for name in names]
        done = rldb("verify", model, "--golden", golden, *backends)
        assert done.returncode == 0, (path, done.stderr)
        if not path.stem.startswith("rolled"):
            play_episodes_as_one_batch(model, np.load(golden))


def test_the_first_axis_of_a_trace_is_no_batch_if_the_module_merges_it(tmp_path):
    class Frames(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.memory = torch.nn.LSTM(6, 3)

        def forward(self, x):
            return self.memory(x)[0][-1]

    torch.jit.trace(Frames(), torch.zeros(5, 1, 6)).save(tmp_path / "p.pt")
    assert rldb("export", tmp_path / "p.pt", tmp_path / "p.onnx").returncode == 0
    (port,) = onnxruntime.InferenceSession(tmp_path / "p.onnx").get_inputs()
    assert port.shape == ["batch", 5, 1, 6]


@pytest.mark.parametrize("name", ["mlp", "lstm_layers", "cells", "rolled", "explicit", "keyed"])
def test_the_inputs_and_outputs_are_those_of_the_companion(files, name, tmp_path):
    ((path, case),) = (pair for pair in files if pair[0].stem == f"{name}_scripted")
    assert export(path, case).returncode == 0
    theirs = tmp_path / "theirs.onnx"
    assert rldb_companion.export(torch.jit.load(path), theirs, obs_shape=case.shapes or 6).passed
    graphs = [onnx.load(file).graph for file in (path.with_suffix(".onnx"), theirs)]
    ours, companions = ([*graph.input, *graph.output] for graph in graphs)
    assert ours == companions


class StartsAtOne(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1, 6))

    def forward(self, x):
        self.total.add_(x)
        return self.total + 0.0

    @torch.jit.export
    def reset(self):
        pass

    @torch.jit.export
    def reset_memory(self):
        self.total.fill_(1.0)


@pytest.mark.parametrize("flags", [[], ["--obs-shape", "6"]], ids=["rldb", "companion"])
def test_either_route_starts_an_episode_from_what_the_resets_write(flags, tmp_path):
    torch.jit.script(StartsAtOne()).save(tmp_path / "p.pt")
    assert rldb("export", tmp_path / "p.pt", tmp_path / "p.onnx", *flags).returncode == 0
    rows = np.full((1, 6), 2, np.float32)
    np.savez(tmp_path / "own.npz", observations=rows, actions=rows + 1, episode_starts=[True])
    assert rldb("verify", tmp_path / "p.onnx", "--golden", tmp_path / "own.npz").returncode == 0
