"""Exports of robot policies, as ONNX's own checker sees them."""

import csv
import os
from pathlib import Path

import onnx
import pytest
from conftest import rldb

DATA = os.environ.get("RLDB_TEST_DATA")
FIXTURES = Path(__file__).parents[1] / "fixtures" / "checkpoints"


def public_files():
    if DATA is None:
        return [pytest.param(None, marks=pytest.mark.skip(reason="RLDB_TEST_DATA is not set"))]
    folder = Path(DATA, "checkpoints")
    with open(folder / "models.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    scripts = [*Path(DATA).glob("torchscript/*.pt"), *Path(DATA).glob("legged/*/*.pt")]
    # An Orbax folder needs another environment, and its graph is built as a Brax pickle's is.
    return [[path] for path in sorted(scripts)] + [
        [folder / row["checkpoint"], *flags(row["flags"], folder)]
        for row in rows
        if (folder / row["checkpoint"]).is_file()
    ]


def flags(cell, folder):
    return [] if cell == "-" else cell.replace("--config=", f"--config={folder}/").split()


@pytest.mark.parametrize("arguments", public_files(), ids=lambda it: it and str(it[0]))
def test_a_public_file_exports_as_valid_onnx(arguments, tmp_path):
    rldb("export", *arguments, "--output", tmp_path / "a.onnx")
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)


@pytest.mark.parametrize("run", sorted(FIXTURES.iterdir()), ids=lambda run: run.name)
def test_a_checkpoint_takes_any_batch(run, check_export):
    [checkpoint] = run.rglob("*.pt*")
    check_export(checkpoint, run / "golden.npz")
