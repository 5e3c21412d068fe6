"""Writes tests/fixtures/arrays: one small array, in each way that NumPy can store it."""

import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

FOLDER = Path(__file__).parent.parent / "fixtures" / "arrays"


def main() -> None:
    rows = np.array([[0.5, -1, 2], [3, 0.25, 5]])
    for version, dtype in [(1, "<f2"), (2, ">f8"), (3, ">f2")]:
        with (FOLDER / f"version{version}.npy").open("wb") as file:
            stored = np.asfortranarray(rows.astype(dtype))
            np.lib.format.write_array(file, stored, (version, 0))
    np.savez_compressed(FOLDER / "compressed.npz", observations=rows)
    with mock.patch.multiple(zipfile, ZIP64_LIMIT=0, ZIP_FILECOUNT_LIMIT=0):
        np.savez(FOLDER / "zip64.npz", observations=rows.astype("f4"))


if __name__ == "__main__":
    main()
