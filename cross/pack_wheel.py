"""Packs the Python module and the ONNX Runtime plugin, both built already, as a wheel.

The same files give the same bytes. It prints the wheel's path.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import io
import os
import tempfile
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
SOURCES = REPOSITORY / "runtime/sdk-python/rldb"

METADATA = """\
Metadata-Version: 2.1
Name: rldb
Version: {version}
Summary: Runs a reinforcement-learning policy in a controller, with the code that rldb judged it with
License: Apache-2.0
Classifier: Typing :: Typed
Requires-Python: >=3.8
Requires-Dist: numpy>=1.17
Provides-Extra: ort
Requires-Dist: onnxruntime>=1.19; extra == "ort"
"""
WHEEL = """\
Wheel-Version: 1.0
Generator: rldb
Root-Is-Purelib: false
Tag: {tag}
"""


def record_line(name: str, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def files_of(built: Path, version: str, tag: str, licences: list[Path]) -> dict[str, bytes]:
    sources = sorted(path for path in SOURCES.iterdir() if path.suffix in (".py", ".pyi", ".typed"))
    files = {f"rldb/{path.name}": path.read_bytes() for path in sources}
    files["rldb/_rldb.abi3.so"] = (built / "libpyrldb.so").read_bytes()
    files["rldb/librldb_ort.so"] = (built / "librldb_ort.so").read_bytes()
    info = f"rldb-{version}.dist-info"
    files.update((f"{info}/{path.name}", path.read_bytes()) for path in licences)
    files[f"{info}/METADATA"] = METADATA.format(version=version).encode()
    files[f"{info}/WHEEL"] = WHEEL.format(tag=tag).encode()
    record = "".join(record_line(*file) for file in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    return files


def zipped(files: dict[str, bytes]) -> bytes:
    whole = io.BytesIO()
    with zipfile.ZipFile(whole, "w") as archive:
        for name, contents in files.items():
            # An entry that is made by hand is dated 1980, whenever it is made.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.endswith(".so") else 0o100644) << 16
            archive.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    return whole.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--built", type=Path, required=True, help="the folder of libpyrldb.so and librldb_ort.so")
    add("--arch", required=True)
    add("--version", required=True)
    add("--notices", type=Path, action="append", default=[], help="a further file of licences")
    add("--output", type=Path, required=True, help="a folder, which keeps only this wheel of rldb")
    options = parser.parse_args()
    # JetPack 5 has pip 20.0, which knows no manylinux tag for a glibc as new as ours.
    tag = f"cp38-abi3-linux_{options.arch}"
    licences = [REPOSITORY / "LICENSE", *options.notices]
    contents = zipped(files_of(options.built, options.version, tag, licences))
    wheel = options.output / f"rldb-{options.version}-{tag}.whl"
    options.output.mkdir(parents=True, exist_ok=True)
    # Another script may be installing the wheel that is there.
    with tempfile.TemporaryDirectory(prefix=".", dir=options.output) as drafts:
        Path(drafts, wheel.name).write_bytes(contents)
        os.replace(Path(drafts, wheel.name), wheel)
    for earlier in set(options.output.glob("rldb-*.whl")) - {wheel}:
        earlier.unlink()
    print(wheel)


if __name__ == "__main__":
    main()
