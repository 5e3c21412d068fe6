"""Builds and runs programs as a user would: outside the checkout, from a prefix that was given."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ["RLDB_TEST_PREFIX"])
EXAMPLES = Path(os.environ.get("RLDB_TEST_EXAMPLES", ROOT / "examples"))
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
AGENTS = {
    "continuous": ROOT / "examples/pendulum.zip",
    "discrete": ROOT / "tests/fixtures/agents/dqn_cartpole.d3",
    "lstm": ROOT / "tests/fixtures/agents/ppo_lstm_cartpole.zip",
    "dict": ROOT / "tests/fixtures/agents/ppo_dict.zip",
}
# These would find a library or a plugin that the prefix alone does not supply.
HIDDEN = ("RLDB_PLUGIN_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def run(*words, stdin="", status=0, cwd="/", **variables):
    inherited = {key: value for key, value in os.environ.items() if key not in HIDDEN}
    done = subprocess.run(
        list(map(str, words)),
        input=stdin,
        cwd=cwd,
        env=inherited | {key: str(value) for key, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=3600,
        check=False,
    )
    assert done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def compile_against(prefix, compiler, source, program, *flags):
    linking = [f"-L{prefix}/lib", "-lrldb", f"-Wl,-rpath,{prefix}/lib"]
    run(compiler, *STRICT, *flags, f"-I{prefix}/include", source, *linking, "-o", program)
    return program


def lines_of(rows):
    return "".join(" ".join(f"{value:.9g}" for value in row) + "\n" for row in rows)


def install_wheel(python):
    """With no index, pip also checks that the NumPy that is there will do."""
    (wheel,) = PREFIX.glob("python/*.whl")
    run(python, "-m", "pip", "uninstall", "--yes", "rldb")
    run(python, "-m", "pip", "install", "--no-index", wheel)
    return python
