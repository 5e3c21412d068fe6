"""What a controller's library costs: from C, from Python, and on disk."""

import importlib
import statistics
import sys
import timeit
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

from .job import ROOT, CannotRun, Job, p50_us, program, rldb, run
from .models import Mlp, mlp
from .page import Table, met

POLICY = Mlp((4, 64, 64, 2), "Tanh")
MAX_EXTRA_NS, MIN_PYTHON_RATIO, MAX_BYTES = 30, 5, 5_000_000


def in_turns(rounds: int, first: Callable[[], float], second: Callable[[], float]) -> list[float]:
    """The median of each. They swap places each round, so that drift favours neither."""
    series: list[list[float]] = [[], []]
    for start in range(rounds):
        for at in (start % 2, 1 - start % 2):
            series[at].append((first, second)[at]())
    return list(map(statistics.median, series))


def from_c(job: Job, prefix: Path, model: Path) -> Table:
    rounds, runs = job.size((21, 200_000), (2, 1000))
    timer, linking = job.folder / "call", [f"-L{prefix}/lib", "-lrldb", f"-Wl,-rpath,{prefix}/lib"]
    run(
        "cc",
        "-O2",
        f"-I{prefix}/include",
        Path(__file__).with_name("call.c"),
        *linking,
        "-o",
        timer,
    )
    flags = ["--backend=native", f"--num-runs={runs}", "--no-monitor"]
    caption = (
        f"`rldb_policy_act` from C and `rldb benchmark`, on `native`, in {rounds} turns of {runs:,} "
        "calls each. Medians in ns; both include one reading of the clock."
    )
    table = Table(caption, ["Policy", "From C", "`rldb benchmark`", "More", "Target", "Met"])

    def add(name: str, file: Path) -> None:
        call_ns, benchmark_ns = in_turns(
            rounds,
            lambda: float(run(timer, file, runs)),
            lambda: p50_us(rldb("benchmark", file, *flags)[0]) * 1000,
        )
        extra = call_ns - benchmark_ns
        cells = [f"{value:.0f}" for value in (call_ns, benchmark_ns, extra)]
        table.add(name, *cells, MAX_EXTRA_NS, met(extra <= MAX_EXTRA_NS))

    add(POLICY.name, model)
    add("The example quadruped", ROOT / "examples/quadruped/policy.onnx")
    add("A discrete LSTM for CartPole", ROOT / "tests/fixtures/agents/ppo_lstm_cartpole.zip")
    return table


def from_python(job: Job, prefix: Path, model: Path) -> Table:
    rounds, runs = job.size((21, 20_000), (2, 100))
    with zipfile.ZipFile(next(prefix.glob("python/*.whl"))) as wheel:
        wheel.extractall(job.folder / "site")
    sys.path.insert(0, str(job.folder / "site"))
    policy = importlib.import_module("rldb").Policy(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    row = np.random.default_rng(0).normal(size=POLICY.sizes[0]).astype(np.float32)
    names, feed = ["action"], {"observation": row[None]}
    np.testing.assert_allclose(policy.act(row), session.run(names, feed)[0][0], atol=1e-5)
    scope = {"policy": policy, "row": row, "session": session, "names": names, "feed": feed}

    def mean_us(statement: str) -> Callable[[], float]:
        return lambda: timeit.timeit(statement, number=runs, globals=scope) / runs * 1e6

    ours, theirs = in_turns(rounds, mean_us("policy.act(row)"), mean_us("session.run(names, feed)"))
    caption = (
        f"`policy.act(row)` and `session.run(names, feed)` of `onnxruntime` {onnxruntime.__version__} "
        f"with one thread, in {rounds} turns of {runs:,} calls each. Medians of the turns, in µs."
    )
    table = Table(caption, ["Policy", "`rldb`", "`onnxruntime`", "Ratio", "Target", "Met"])
    cells = [f"{value:.2f}" for value in (ours, theirs, theirs / ours)]
    table.add(POLICY.name, *cells, MIN_PYTHON_RATIO, met(theirs / ours >= MIN_PYTHON_RATIO))
    return table


def library(job: Job) -> Iterator[Table]:
    programs = Path(program("rldb")).parent
    # That of scripts/build, or of a package.
    prefix = programs / "sdk" if (programs / "sdk").is_dir() else programs.parent
    if not (prefix / "lib/librldb.so").exists():
        raise CannotRun("there is no librldb.so beside rldb; run scripts/build")
    model = mlp(POLICY).save(job.folder / "policy.onnx")
    yield from_c(job, prefix, model)
    yield from_python(job, prefix, model)
    run("strip", "-o", job.folder / "librldb.so", prefix / "lib/librldb.so")
    size_bytes = (job.folder / "librldb.so").stat().st_size
    table = Table("The file, after `strip`:", ["Library", "Bytes", "Target", "Met"])
    table.add("`librldb.so`", f"{size_bytes:,}", f"{MAX_BYTES:,}", met(size_bytes <= MAX_BYTES))
    yield table
