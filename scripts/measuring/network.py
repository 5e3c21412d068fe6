"""Remote actions, the links between agents and their trainer, and a soak of those."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator

from .job import ROOT, Job, Record, p50_us, program, python_with, records_in, run
from .page import Table, met, three_digits

NAMES = {"grpc": "gRPC", "zmq": "ZeroMQ", "ws": "WebSocket"}
TRANSPORTS = ["grpc", "zmq"]
MAX_RATIO = 0.5


def remote(job: Job) -> Iterator[Table]:
    runs = job.size(10_000, 200)
    caption = f"`rldb benchmark OURS THEIRS --num-runs {runs}`: median round trips, in µs."
    headings = ["Protocol", "`rldb-net`", "Mean in the server", "Python", "Ratio", "Target", "Met"]
    table = Table(caption, headings)
    python = ["env", "--unset=RLDB_TOKEN", "no_proxy=127.0.0.1", python_with("network")]
    for pair in records_in(run(*python, "tests/network/benchmark.py", runs)):
        ours, theirs = p50_us(pair["ours"]), p50_us(pair["theirs"])
        times = map(three_digits, (ours, pair["ours"]["phases_ms"]["server"] * 1000, theirs))
        is_met = met(ours / theirs <= MAX_RATIO)
        table.add(NAMES[pair["protocol"]], *times, f"{ours / theirs:.2f}", MAX_RATIO, is_met)
    yield table


def training(job: Job) -> Iterator[Table]:
    flags = job.size("", " --samples 2 --steps 10,1000 --agents 64 --periods 0 --duration 0.5")
    began = time.perf_counter()
    records = records_in(run("rldb-net", "bench", *flags.split()))
    caption = f"`rldb-net bench{flags}`, which took {time.perf_counter() - began:.0f} s:"
    table = Table(caption, ["What", *(NAMES[transport] for transport in TRANSPORTS)])

    def both(**wanted: object) -> Iterator[Record]:
        for transport in TRANSPORTS:
            keys = wanted | {"transport": transport}
            [record] = [it for it in records if all(it.get(key) == keys[key] for key in keys)]
            yield record

    def add_medians(label: str, **wanted: object) -> None:
        table.add(f"{label}, median ms", *(f"{p50_us(it) / 1000:.1f}" for it in both(**wanted)))

    add_medians("Connecting to the first action", what="connect")
    for what, end in [("upload", "its acknowledgement"), ("update", "the next model's action")]:
        for steps in (10, 1000):
            add_medians(f"The end of {steps:,} steps to {end}", what=what, trajectory_steps=steps)
    worst = (f"{it['latency']['max_ms'] * 1000:,.0f}" for it in both(what="swap_step"))
    table.add("The worst step during a swap, µs", *worst)
    rates = (
        f"{it['steps_per_s']:,.0f}" for it in both(what="throughput", agents=64, period_ms=None)
    )
    table.add("Steps stored a second, from 64 unpaced agents", *rates)
    yield table


def stretches_mb(stretches: list[list[float]]) -> str:
    return ", then ".join(f"{early} to {late}" for early, late in stretches) or "too short to judge"


def soak(job: Job) -> Iterator[Table]:
    agents, seconds = job.size((64, 60), (4, 3))
    flags = [f"--agents={agents}", f"--seconds={seconds}"]
    counts = ["acknowledged", "lost", "stored_twice", "damaged"]
    headings = ["Acknowledged", "Lost", "Stored twice", "Damaged", "Agents, MB", "Last trainer, MB"]
    table = Table(f"`scripts/soak-network {' '.join(flags)}`:", ["Transport", *headings, "Met"])
    for transport in TRANSPORTS:
        command = [sys.executable, str(ROOT / "scripts/soak_network.py"), program("rldb-net")]
        done = subprocess.run([*command, transport, *flags], stdout=subprocess.PIPE, check=False)
        if not done.stdout:
            raise RuntimeError(f"the soak on {NAMES[transport]} gave no figures")
        figures = json.loads(done.stdout)
        memory = [figures["resident_mb"][name] for name in ("agents", "trainer_2")]
        cells = [*(f"{figures[count]:,}" for count in counts), *map(stretches_mb, memory)]
        table.add(NAMES[transport], *cells, met(done.returncode == 0))
    yield table
