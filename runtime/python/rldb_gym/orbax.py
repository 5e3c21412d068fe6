"""Unpacks the arrays of an Orbax checkpoint, without Orbax or JAX.

rldb sends the files, and TensorStore sees them only in memory. A checkpoint names its own data
files, and this way no such name can reach the disk or a network.
"""

from __future__ import annotations

import json
import math
import pickle
import sys
from contextlib import ExitStack
from typing import Any

from rldb_gym._errors import Refusal
from rldb_gym._link import Link

_REMEDY = "run `rldb install orbax`, or name another interpreter in RLDB_PYTHON"
try:
    import numpy as np
    import tensorstore as ts
except ImportError as error:
    raise Refusal(
        f"it is an Orbax checkpoint, which needs tensorstore, and {sys.executable} lacks that; "
        + _REMEDY
    ) from error

# A walking policy with its critic has about 30 arrays, and half a million values.
MOST_ARRAYS = 10_000
MOST_VALUES = 1 << 26
_SEQUENCE_KEY = 1
_ARRAY_TYPES = ("jax.Array", "np.ndarray", "scalar")
_AS_PICKLE = "restore it with Brax, and save it with brax.io.model.save_params"


def serve(link: Link, cleanup: ExitStack) -> None:
    files = {}
    while name := link.receive().decode():
        link.send(b"")
        files[name] = link.receive()
        link.send(b"")
    for name, contents in files.items():
        if contents.startswith(b"version https://git-lfs"):
            raise Refusal(f"its file {name} is a Git LFS pointer; run `git lfs pull`")
    try:
        tree = _Checkpoint(files).tree()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        # TensorStore appends its whole specification, and the lines of its source.
        cause = str(error).split(" [")[0][:300]
        raise Refusal(
            f"it is an Orbax checkpoint that is damaged or incomplete ({cause}); copy the whole "
            "folder again"
        ) from None
    link.send(pickle.dumps(tree, protocol=4))


class _Checkpoint:
    def __init__(self, files: dict[str, bytes]) -> None:
        if "_METADATA" not in files:
            raise Refusal(
                "it is an Orbax checkpoint without its _METADATA; copy the whole folder again, or "
                f"if it never had one, {_AS_PICKLE}"
            )
        self._metadata = json.loads(files["_METADATA"])
        self._context = ts.Context()
        self._values = 0
        memory = ts.KvStore.open("memory://", context=self._context).result()
        for name, contents in files.items():
            memory[name] = contents
        self._store: dict[str, Any] = {"driver": "memory"}
        if self._metadata.get("use_ocdbt", "manifest.ocdbt" in files):
            if "manifest.ocdbt" not in files:
                raise ValueError("it has no manifest.ocdbt")
            self._store = {"driver": "ocdbt", "base": self._store}

    def tree(self) -> Any:
        leaves = list(self._metadata["tree_metadata"].values())
        if len(leaves) > MOST_ARRAYS:
            raise Refusal(f"it is over the limit of {MOST_ARRAYS} arrays; save the policy alone")
        root: dict[str, Any] = {}
        for leaf in leaves:
            *outer, last = keys = [str(part["key"]) for part in leaf["key_metadata"]]
            branch = root
            for key in outer:
                branch = branch.setdefault(key, {})
            branch[last] = self._value(".".join(keys), leaf["value_metadata"])
        if leaves and leaves[0]["key_metadata"][0]["key_type"] == _SEQUENCE_KEY:
            return [root[str(index)] for index in range(len(root))]
        return root

    def _value(self, name: str, metadata: dict[str, Any]) -> Any:
        if metadata["value_type"] not in _ARRAY_TYPES:
            return None
        if metadata.get("skip_deserialize"):
            raise Refusal(f"an early Orbax saved it, which packed arrays otherwise; {_AS_PICKLE}")
        spec = {
            "driver": "zarr3" if self._metadata.get("use_zarr3") else "zarr",
            "kvstore": {**self._store, "path": f"{name}/"},
            # A part that is lost would otherwise be read as zeros.
            "fill_missing_data_reads": False,
        }
        array = ts.open(spec, open=True, read=True, context=self._context).result()
        chunk = array.chunk_layout.read_chunk.shape or ()
        self._values += max(math.prod(array.shape), math.prod(chunk))
        if self._values > MOST_VALUES:
            raise Refusal(f"it is over the limit of {MOST_VALUES} values; save the policy alone")
        values = np.asarray(array.read().result())
        return values.astype(np.float32) if values.dtype.name == "bfloat16" else values
