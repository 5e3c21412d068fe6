import os
import shutil
import sys

import pytest

pytest.register_assert_rewrite("outside")
from outside import AGENTS, EXAMPLES, PREFIX, ROOT, compile_against, install_wheel, need, run


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    return shutil.copytree(EXAMPLES / "library", tmp_path_factory.mktemp("user") / "sources")


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """A folder with NAME.onnx and NAME.npz for each agent, and the example robot."""
    folder = tmp_path_factory.mktemp("exports")
    for name, agent in AGENTS.items():
        run("rldb", "export", agent, "--output", folder / f"{name}.onnx")
        shutil.copy(agent.with_suffix(".golden.npz"), folder / f"{name}.npz")
    shutil.copytree(EXAMPLES / "quadruped", folder / "quadruped")
    return folder


# Each of the rest is the command that runs one language's example.


@pytest.fixture(scope="session")
def c(sources):
    return [compile_against(PREFIX, "cc", sources / "act.c", sources / "act_c", "-std=c99")]


@pytest.fixture(scope="session")
def cmake_build(sources):
    need("c++", "cmake", "make")
    flags = "-Wall -Wextra -Wpedantic -Werror"
    settings = [f"-DCMAKE_PREFIX_PATH={PREFIX}", f"-DCMAKE_CXX_FLAGS={flags}"]
    run("cmake", "-S", sources, "-B", sources / "build", *settings)
    run("cmake", "--build", sources / "build")
    return sources / "build"


@pytest.fixture(scope="session")
def cpp(cmake_build):
    return [cmake_build / "act"]


def alone(python):
    """With nothing that leads to an ONNX Runtime but the environment that the wheel is in."""
    return ["env", "-i", "OPENBLAS_NUM_THREADS=1", install_wheel(python), "-B"]


@pytest.fixture(scope="session")
def python(sources):
    return [*alone(sys.executable), sources / "act.py"]


@pytest.fixture(scope="session")
def python38(sources):
    if not os.environ.get("RLDB_TEST_OLD_PYTHON"):
        pytest.skip("micromamba is not installed, and it supplies Python 3.8")
    return [*alone(os.environ["RLDB_TEST_OLD_PYTHON"]), sources / "act.py"]


@pytest.fixture(scope="session")
def rust(sources):
    """A package's test takes the crate from git. A path spares the other a build for each commit."""
    commit, crate = os.environ.get("RLDB_TEST_COMMIT"), sources / "crate"
    where = (
        f'git = "{ROOT.as_uri()}", rev = "{commit}"'
        if commit
        else f'path = "{ROOT}/runtime/policy"'
    )
    (crate / "src").mkdir(parents=True)
    (crate / "Cargo.toml").write_text(
        '[package]\nname = "act"\nedition = "2021"\n[profile.dev]\ndebug = false\n'
        f"incremental = false\n[dependencies]\nrldb-policy = {{ {where} }}\n"
    )
    shutil.copy(sources / "act.rs", crate / "src/main.rs")
    # So that it takes the versions that are downloaded already.
    shutil.copy(ROOT / "Cargo.lock", crate)
    target = f"{os.environ['CARGO_TARGET_DIR']}/outside"
    run("cargo", "build", "--target-dir", target, cwd=crate)
    return ["env", f"RLDB_PLUGIN_PATH={PREFIX}/lib/rldb", f"{target}/debug/act"]
