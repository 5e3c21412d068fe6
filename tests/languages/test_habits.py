"""What the examples do not show of the C++ header and the Python package."""

import shutil
import sys
from pathlib import Path

import onnx
import pytest
from outside import PREFIX, ROOT, compile_against, need, run

HERE = Path(__file__).parent


def test_cpp(exports, tmp_path):
    need("c++")
    flags = ["-std=c++14", "-Wshadow", "-Wconversion"]
    program = compile_against(PREFIX, "c++", HERE / "in_cpp.cpp", tmp_path / "in_cpp", *flags)
    checker = ["valgrind", "--error-exitcode=9", "--leak-check=full"]
    done = run(*(checker if shutil.which("valgrind") else []), program, cwd=exports)
    assert done.stdout == "passed\n"


@pytest.mark.parametrize("interpreter", ["python", "python38"])
def test_python(interpreter, exports, request):
    two_parts = """
        <ir_version: 8, opset_import: ["": 17]>
        policy (float[batch, 2, 3] scores) => (int64[batch, 2] action) {
            action = ArgMax<axis = 2, keepdims = 0>(scores)
        }"""
    onnx.save(onnx.parser.parse_model(two_parts), exports / "two_parts.onnx")
    run(*request.getfixturevalue(interpreter)[:-1], HERE / "in_python.py", cwd=exports)


def test_a_type_checker_reads_the_installed_hints_and_they_match_the_module(python, tmp_path):
    (tmp_path / "user.py").write_text(
        "import rldb\n"
        "policy = rldb.Policy('best.onnx', backend='ort', activation='elu')\n"
        "size: int = policy.act({'a': [1.0]}, mask=[True]).size + policy.action_size\n"
        "rldb.Policy('best.onnx', threads='many')\n"
    )
    done = run(sys.executable, "-m", "mypy", "--strict", "user.py", cwd=tmp_path, status=1)
    assert done.stdout.startswith('user.py:4: error: Argument "threads"')
    assert "Found 1 error" in done.stdout
    run(sys.executable, "-m", "mypy.stubtest", "rldb._rldb", cwd=tmp_path)


def test_the_same_files_give_the_same_wheel(tmp_path):
    wheels = []
    for name, date in [("first", "2001-01-01"), ("second", "2002-02-02")]:
        (built := tmp_path / name).mkdir()
        run("touch", "--date", date, built / "libpyrldb.so", built / "librldb_ort.so")
        flags = ["--built", built, "--output", built, "--arch=aarch64", "--version=1.2.3"]
        wheels.append(
            Path(run(sys.executable, ROOT / "cross/pack_wheel.py", *flags).stdout.strip())
        )
    assert wheels[0].name == "rldb-1.2.3-cp38-abi3-linux_aarch64.whl"
    assert wheels[0].read_bytes() == wheels[1].read_bytes()
