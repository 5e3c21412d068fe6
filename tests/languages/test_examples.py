"""Each language's example gives the actions that the training library gave."""

import os
from pathlib import Path

import numpy as np
import pytest
from outside import PREFIX, compile_against, lines_of, need, run

LANGUAGES = ["c", "cpp", "python", "python38", "rust"]
KINDS = ["continuous", "discrete", "lstm"]


def check_golden(command, exports, kind, *backend, episodes=3):
    """The examples play one episode, so each of an LSTM's has a process of its own."""
    golden = np.load(exports / f"{kind}.npz")
    rows = np.arange(len(golden["actions"]))
    starts = np.flatnonzero(golden["episode_starts"])[1:] if kind == "lstm" else []
    for episode in np.split(rows, starts)[:episodes]:
        observations = lines_of(golden["observations"][episode])
        done = run(*command, exports / f"{kind}.onnx", *backend, stdin=observations)
        actions = np.loadtxt(done.stdout.splitlines(), ndmin=2)
        expected = golden["actions"][episode].reshape(len(episode), -1)
        np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["act.c", "act.cpp", "act.py", "act.rs"])
def test_an_example_has_at_most_15_lines(name, sources):
    assert len((sources / name).read_text().splitlines()) <= 15


@pytest.mark.parametrize("backend", ["native", "ort"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("language", LANGUAGES)
def test_golden_actions(language, kind, backend, exports, request):
    check_golden(request.getfixturevalue(language), exports, kind, backend)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_missing_backend_is_named_and_not_replaced(language, exports, request):
    command = request.getfixturevalue(language)
    done = run(*command, exports / "continuous.onnx", "absent", stdin="1 0 0\n", status=1)
    assert "absent" in done.stderr and not done.stdout


@pytest.mark.parametrize("kind", KINDS)
def test_c_is_clean_under_valgrind(kind, c, exports):
    need("valgrind")
    checks = [
        "--error-exitcode=9",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite,possible",
    ]
    check_golden(["valgrind", "--quiet", *checks, *c], exports, kind, episodes=1)


@pytest.mark.parametrize("kind", KINDS)
def test_c_runs_on_an_emulated_aarch64(kind, sources, exports, tmp_path):
    need("qemu-aarch64", "aarch64-linux-gnu-gcc")
    if not (prefix := os.environ.get("RLDB_TEST_AARCH64_PREFIX")):
        pytest.skip("there is no package for aarch64")
    program = compile_against(prefix, "aarch64-linux-gnu-gcc", sources / "act.c", tmp_path / "act")
    emulator = ["qemu-aarch64", "-cpu", "cortex-a57", "-L", "/usr/aarch64-linux-gnu"]
    check_golden([*emulator, program], exports, kind, episodes=1)


def needs_librldb(program):
    return "[librldb.so.1]" in run("readelf", "--dynamic", program).stdout


def test_cmake_has_a_static_target(cmake_build, exports):
    assert needs_librldb(cmake_build / "act") and not needs_librldb(cmake_build / "act_static")
    check_golden([cmake_build / "act_static"], exports, "lstm")
    with_plugins = ["env", f"RLDB_PLUGIN_PATH={PREFIX}/lib/rldb", cmake_build / "act_static"]
    check_golden(with_plugins, exports, "continuous", "ort")


def version():
    return run("rldb", "--version").stdout.split()[1]


def test_cmake_takes_only_a_version_that_serves(tmp_path):
    need("cmake", "make")
    ours = version()
    wanted = {"": 1, f"{ours} EXACT": 1, "0.0.1 EXACT": 0, f"{ours}.1": 0, "99": 0}
    wanted |= {f"{ours}...99": 1, f"{ours[0]}...<{ours}": 0}
    lines = ["cmake_minimum_required(VERSION 3.19)", "project(versions NONE)"]
    for request in wanted:
        lines += [f"find_package(rldb {request} QUIET)", 'message("${rldb_FOUND}")']
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    done = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={PREFIX}")
    assert dict(zip(wanted, map(int, done.stderr.split()), strict=True)) == wanted


@pytest.mark.parametrize("is_static", [False, True], ids=["shared", "static"])
def test_pkg_config_gives_the_flags(is_static, sources, exports, tmp_path):
    need("pkg-config")

    def ask(*flags):
        return run("pkg-config", *flags, "rldb", PKG_CONFIG_PATH=PREFIX / "lib/pkgconfig").stdout

    assert ask("--modversion").strip() == version()
    folder, flags = Path(ask("--variable=libdir").strip()), ask("--cflags", "--libs").split()
    if is_static:
        flags = ask("--cflags", "--libs", "--static").replace("-lrldb", "-l:librldb.a").split()
    run("cc", sources / "act.c", *flags, f"-Wl,-rpath,{folder}", "-o", tmp_path / "act")
    assert needs_librldb(tmp_path / "act") != is_static
    check_golden([tmp_path / "act"], exports, "discrete")
