"""The exports of published agents, as Python's onnx and onnxruntime see them."""

import csv
import os
from pathlib import Path

import pytest

DATA = os.environ.get("RLDB_TEST_DATA")


def agents():
    if DATA is None:
        return [pytest.param(None, marks=pytest.mark.skip(reason="RLDB_TEST_DATA is not set"))]
    with open(Path(DATA, "models.tsv")) as table:
        rows = csv.DictReader(table, delimiter="\t")
        return [row["path"] for row in rows if "MUST REFUSE" not in row["traits"]]


@pytest.mark.parametrize("agent", agents())
def test_the_export_is_valid_onnx_and_matches_its_golden(agent, check_export):
    source = Path(DATA, agent)
    check_export(source, source.with_suffix(".golden.npz"))
