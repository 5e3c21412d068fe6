import os
from pathlib import Path

import numpy as np
import pytest
import torch
from rldb_companion import ExportError
from rldb_companion._checkpoint import load_checkpoint
from rldb_companion._policy import Input

from . import modules
from .support import export_file, ports, reference_data, rldb, verify

SIX = [Input("observation", (6,))]


class LeavesAMark:
    def __reduce__(self):
        return os.mkdir, ("mark",)


def test_pickle_runs_only_when_allowed():
    torch.save({"weights": modules.mlp().state_dict(), "extra": LeavesAMark()}, "c.pt")
    with pytest.raises(ExportError, match="--allow-code"):
        load_checkpoint(modules.mlp(), Path("c.pt"), allow_code=False)
    with pytest.raises(ExportError, match="--allow-code"):
        export_file("c.pt", SIX)
    assert not Path("mark").exists()
    load_checkpoint(modules.mlp(), Path("c.pt"), allow_code=True)
    assert Path("mark").exists()


def test_a_pickled_module_is_exported_and_bare_weights_are_explained():
    torch.save(modules.mlp(), "whole.pt")
    assert export_file("whole.pt", SIX, allow_code=True).passed
    torch.save(modules.mlp().state_dict(), "weights.pt")
    with pytest.raises(ExportError, match="--checkpoint weights.pt"):
        export_file("weights.pt", SIX)


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda w: {**w, "normalizer.mean": torch.zeros(6)}, "no place for normalizer.mean"),
        (lambda w: {key: w[key] for key in list(w)[1:]}, "lacks 0.weight"),
        (lambda w: {**w, "2.bias": torch.zeros(4)}, "size mismatch for 2.bias"),
        (lambda w: {"actor": w, "target": w}, "several sets of weights that fit: actor, target"),
        (lambda w: {"step": 1}, "no weights"),
    ],
)
def test_a_checkpoint_must_fit_exactly(arrange, cause):
    torch.save(arrange(modules.mlp().state_dict()), "c.pt")
    with pytest.raises(ExportError, match=cause):
        load_checkpoint(modules.mlp(), Path("c.pt"), allow_code=False)


def test_a_checkpoint_that_repeats_its_lists_is_searched_once():
    trained, module, repeated = modules.mlp(), modules.mlp(), []
    for _ in range(60):
        repeated = [repeated, repeated]
    torch.save({"model": trained.state_dict(), "history": repeated}, "c.pt")
    assert load_checkpoint(module, Path("c.pt"), allow_code=False) == []
    assert torch.equal(module[0].weight, trained[0].weight)


def test_what_may_be_statistics_beside_the_weights_is_pointed_out():
    trained, module = torch.nn.DataParallel(modules.mlp()), modules.mlp()
    torch.save({"model": trained.state_dict(), "obs_norm": {"shift": torch.ones(6)}}, "c.pt")
    (warning,) = load_checkpoint(module, Path("c.pt"), allow_code=False)
    assert "'obs_norm', which was not loaded" in warning
    assert torch.equal(module[0].weight, trained.module[0].weight)


@pytest.mark.parametrize(
    ("build", "rows", "is_open", "batch"),
    [
        (modules.mlp, 4, True, "batch"),
        (modules.mlp, 1, False, "batch"),
        (lambda: modules.Around(lambda net, x: net(x.view(4, 6))), 4, False, 1),
        (modules.History, 1, False, "batch"),
    ],
)
def test_a_torch_export_file_knows_its_shape(build, rows, is_open, batch):
    module, shapes = build(), [{0: torch.export.Dim("rows")}] if is_open else None
    with torch.no_grad():
        program = torch.export.export(module, (torch.zeros(rows, 6),), dynamic_shapes=shapes)
    torch.export.save(program, "p.pt2")
    with pytest.raises(ExportError, match="--allow-code"):
        export_file("p.pt2")
    assert export_file("p.pt2", allow_code=True).passed
    assert ports("p.onnx")["observation"] == [batch, 6]
    verify("p.onnx")


@pytest.mark.parametrize("content", [b"", b"not a model", b"PK\x03\x04 cut short"])
def test_a_broken_file_is_named(content):
    Path("broken.pt").write_bytes(content)
    with pytest.raises(ExportError, match="broken.pt"):
        export_file("broken.pt", SIX)


@pytest.mark.parametrize(
    ("name", "size"),
    [("unitree_g1_lstm", 47), ("rl_sar_go2_robot_lab", 45), ("rl_sar_go2_himloco", 270)],
)
def test_public_torchscript_policies_match_their_goldens(name, size):
    source = reference_data(f"torchscript/{name}.pt")
    (record,) = rldb("export", source, "p.onnx", "--obs-shape", size)
    assert record["passed"] and ports("p.onnx")["observation"] == ["batch", size]
    assert len(np.load("p.golden.npz")["actions"]) >= 32
    verify("p.onnx")
    verify("p.onnx", source.with_suffix(".golden.npz"))
