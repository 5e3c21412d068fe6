"""What rldb itself costs: on disk, in a sample, at the start, and when it monitors."""

import csv
import statistics
from collections.abc import Iterator

from .job import EXAMPLE, ROOT, Job, p50_us, peak_mb, program, records_in, rldb, run, seconds_for
from .page import Table, met

MAX_BYTES = 8_000_000
MAX_OVERHEAD_NS = 100
MAX_START_MS, MAX_START_MB = 50, 30
MAX_CHECKPOINT_MS, MAX_CHECKPOINT_MB = 100, 40
MAX_MONITORING_COST = 0.02


def size(job: Job) -> Iterator[Table]:
    run("strip", "-o", job.folder / "rldb", program("rldb"))
    size_bytes = (job.folder / "rldb").stat().st_size
    table = Table("The file, after `strip`:", ["Program", "Bytes", "Target", "Met"])
    table.add("`rldb`", f"{size_bytes:,}", f"{MAX_BYTES:,}", met(size_bytes <= MAX_BYTES))
    yield table


def overhead(job: Job) -> Iterator[Table]:
    fake, source = job.folder / "librldb_fake.so", "tests/fixtures/fake_backend.c"
    run("cc", "-O2", "-shared", "-fPIC", "-Ibackends/abi/include", source, "-o", fake)
    nanoseconds = p50_us(rldb("benchmark", EXAMPLE, "--backend", fake)[0]) * 1000
    caption = "`rldb benchmark examples/pendulum.onnx --backend ./librldb_fake.so`:"
    table = Table(caption, ["Backend", "Median, ns", "Target", "Met"])
    is_met = met(nanoseconds <= MAX_OVERHEAD_NS)
    table.add("A fake in C that does nothing", f"{nanoseconds:.0f}", MAX_OVERHEAD_NS, is_met)
    yield table


def first_action(agent: list[str], runs: int) -> tuple[float, float]:
    """Milliseconds, and megabytes."""
    command = ["rldb", "benchmark", *agent, "--num-runs=1", "--num-warmup=0", "--no-monitor"]
    # Adding the worker's peak to the larger of the two gives an upper bound.
    larger_mb, output = peak_mb(*command)
    milliseconds = statistics.fmean(seconds_for(*command) for _ in range(runs)) * 1000
    return milliseconds, larger_mb + records_in(output)[0]["peak_rss_mb"]


def robot_policies(job: Job) -> list[list[str]]:
    """Each file with its flags. An Orbax folder starts Python, and has no target."""
    folder = job.data / "checkpoints"
    with open(folder / "models.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    policies = []
    for row in rows:
        flags = row["flags"].replace("--config=", f"--config={folder}/").split()
        if (folder / row["checkpoint"]).is_file():
            policies.append([str(folder / row["checkpoint"]), *(it for it in flags if it != "-")])
    scripts = [*job.data.glob("torchscript/*.pt"), *job.data.glob("legged/*/*.pt")]
    return policies + [[str(path)] for path in sorted(scripts)]


def startup(job: Job) -> Iterator[Table]:
    zips = [[str(path)] for path in sorted(job.data.glob("zoo/*/*/*.zip"))]
    runs = job.size(20, 2)
    caption = (
        "`rldb benchmark FILE --num-runs 1 --num-warmup 0 --no-monitor`. A file's time is the mean "
        f"of {runs} runs."
    )
    table = Table(caption, ["From a file to its first action", "Least", "Most", "Target", "Met"])
    robots = "checkpoints, TorchScript files and bundles"
    for kind, every, targets in [
        ("RL Zoo agents", zips, (MAX_START_MS, MAX_START_MB)),
        (robots, robot_policies(job), (MAX_CHECKPOINT_MS, MAX_CHECKPOINT_MB)),
    ]:
        agents = job.some(every)
        columns = zip(*(first_action(agent, runs) for agent in agents), strict=True)
        for unit, values, target in zip(("ms", "MB"), columns, targets, strict=True):
            least, most = min(values), max(values)
            label = f"{len(agents)} {kind}, {unit}"
            table.add(label, f"{least:.1f}", f"{most:.1f}", target, met(most <= target))
    yield table


def monitored_and_not(flags: list[str], runs: int) -> list[float]:
    """The order rotates, so that drift favours none. The third series shows the noise."""
    switches = ["--monitor", "--no-monitor", "--no-monitor"]
    series: list[list[float]] = [[], [], []]
    for start in range(runs):
        for at in (turn % 3 for turn in range(start, start + 3)):
            series[at].append(p50_us(rldb("benchmark", EXAMPLE, *flags, switches[at])[0]))
    return list(map(statistics.median, series))


def monitoring(job: Job) -> Iterator[Table]:
    runs, seconds = job.size((15, 0.5), (1, 0.1))
    caption = (
        f"`rldb benchmark {EXAMPLE.relative_to(ROOT)} --duration {seconds}` with `--monitor` and "
        f"with `--no-monitor`: the medians of {runs} runs each."
    )
    table = Table(caption, ["Flags", "With, µs", "Without, µs", "Ratio", "Noise", "Target", "Met"])
    limit = 1 + MAX_MONITORING_COST
    for flags, has_target in [
        ("--batch-size 64", True),
        ("--batch-size 64 --rate 500", True),
        ("--batch-size 1", False),
    ]:
        on, off, again = monitored_and_not([*flags.split(), f"--duration={seconds}"], runs)
        cells = [f"{value:.3f}" for value in (on, off, on / off, again / off)]
        verdict = [limit, met(on / off <= limit)] if has_target else ["", ""]
        table.add(f"`{flags}`", *cells, *verdict)
    yield table
