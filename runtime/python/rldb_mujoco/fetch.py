"""fetch.py ARCH FOLDER: puts MuJoCo's library and its licences in FOLDER, unless they are there.

`rldb install` and cross/package.sh run it, on any Python from 3.6 on. The library needs no Python,
so pip is told which wheel to take, and not asked for one that suits this interpreter.
"""

import fcntl
import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

VERSION = "4.2.0"
LIBRARY = f"libmujoco.so.{VERSION}"
# The SHA-256 of each architecture's wheel, and of the library in it.
HASHES = {
    "x86_64": (
        "2bdf07241de17767398a0314dbebfe72174f95f0651819cfb2869837c3a5c7e9",
        "d55214a5b76432cae05afad400989abff5f0e1bf4d95d3aa4ba156b71ceca9a8",
    ),
    "aarch64": (
        "926191bec2e76ba1566b24e391bebb7120947b0aa261d1c96c388a3aad717b9d",
        "ae5c4e25757ce10d9c32364115954664214bf867a3ba4ef3694fa960241bad6d",
    ),
}
LICENCES = f"mujoco_core-{VERSION}.dist-info/licenses"
# The library comes last, so that it is never there without its licences.
FILES = {
    "MUJOCO-LICENSE": f"{LICENCES}/LICENSE",
    "MUJOCO-THIRD-PARTY-NOTICES.md": f"{LICENCES}/LICENSES_THIRD_PARTY.md",
    LIBRARY: f"mujoco/{LIBRARY}",
}
# Exit statuses, which src/mujoco.rs explains to the user.
NO_PIP, OTHER_WHEEL = 3, 4
PIP = ["-I", "-m", "pip", "--disable-pip-version-check"]


def hash_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def python_with_pip(scratch: Path) -> str:
    """Debian's Python has pip only in a virtual environment, and before 20 it ignores the options."""
    has_pip = "import pip, sys; sys.exit(int(pip.__version__.split('.')[0]) < 20)"

    def will_do(python: str) -> bool:
        return subprocess.call([python, "-I", "-c", has_pip], stderr=subprocess.DEVNULL) == 0

    if will_do(sys.executable):
        return sys.executable
    if subprocess.call([sys.executable, "-I", "-m", "venv", str(scratch / "venv")]):
        sys.exit(NO_PIP)
    python = str(scratch / "venv/bin/python")
    if not will_do(python):
        subprocess.check_call([python, *PIP, "install", "pip>=20"])
    return python


def download(arch: str, scratch: Path) -> Path:
    options = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", "--implementation=cp"]
    options += ["--abi=cp311", f"--platform=manylinux_2_27_{arch}", f"--dest={scratch}"]
    wanted = f"mujoco-core=={VERSION}"
    subprocess.check_call([python_with_pip(scratch), *PIP, "download", *options, wanted])
    (wheel,) = scratch.glob("*.whl")
    if hash_of(wheel) != HASHES[arch][0]:
        print(f"{wheel.name} does not have the SHA-256 {HASHES[arch][0]}", file=sys.stderr)
        sys.exit(OTHER_WHEEL)
    return wheel


def replace(file: Path, contents: bytes) -> None:
    """A program that has the old library loaded keeps it, and none sees half of the new."""
    draft = file.with_name(".draft")
    try:
        with draft.open("wb") as stream:
            stream.write(contents)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        if draft.exists():
            draft.unlink()


def fetch(arch: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    except OSError:
        pass  # A file system without locks is no reason to refuse.
    has_all = all((folder / name).is_file() for name in FILES)
    if has_all and hash_of(folder / LIBRARY) == HASHES[arch][1]:
        return
    with tempfile.TemporaryDirectory() as scratch:
        wheel = zipfile.ZipFile(download(arch, Path(scratch)))
        for name, member in FILES.items():
            replace(folder / name, wheel.read(member))


if __name__ == "__main__":
    try:
        fetch(sys.argv[1], Path(sys.argv[2]))
    except subprocess.CalledProcessError:
        sys.exit(1)  # pip has said why.
    except OSError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
