"""Times native beside tract, ONNX Runtime, RLtools and a mere read of the weights."""

import importlib.metadata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import peers
from .job import Job, Record, p50_us, rldb
from .models import Mlp, Network, atari_cnn, mlp
from .page import Table, met, three_digits

# Each policy, and how many times faster than the better runtime it should be in FP32 and in INT8.
# None stands for "no slower than native's FP32".
TARGETS: list[tuple[Mlp, float, float | None]] = [
    (Mlp((4, 64, 64, 2), "Tanh"), 25, None),
    (Mlp((17, 256, 256, 6), "Relu"), 4, 7),
    (Mlp((48, 512, 256, 128, 12), "Elu"), 3, 6),
]
RUNTIMES = ["tract", "ort"]
COLUMNS = ["native", *RUNTIMES, "rltools", "read"]
CHECKED_ROWS = 16

# Two runs of one program differ by about this much, and by a tick of the clock.
SAME_SPEED = 1.05


@dataclass(frozen=True)
class Comparison:
    """One call of `rldb benchmark`, in which the contenders take turns."""

    label: str
    network: Network
    target: float
    policy: Mlp | None = None
    batch: int = 1
    rate_hz: int | None = None
    int8: Network | None = None
    int8_target: float | None = None


def comparisons() -> Iterator[Comparison]:
    for policy, target, int8_target in TARGETS:
        int8 = mlp(policy, int8=True)
        yield Comparison(
            policy.name, mlp(policy), target, policy, int8=int8, int8_target=int8_target
        )
    for policy, _, _ in TARGETS:
        yield Comparison(f"{policy.name} at 50 Hz", mlp(policy), 2, policy, rate_hz=50)
    for policy, _, _ in TARGETS:
        yield Comparison(f"{policy.name}, batch 64", mlp(policy), 1, policy, batch=64)
    yield Comparison("Atari CNN", atari_cnn(), 1)


def check_agreement(
    comparison: Comparison, model: Path, backends: list[str], options: list[str]
) -> None:
    """A time means nothing unless the actions are right."""
    observations, actions = model.with_name("observations.npy"), model.with_name("actions.npz")
    shape = (max(comparison.batch, CHECKED_ROWS), *comparison.network.input_shape)
    np.save(observations, np.random.default_rng(0).normal(size=shape).astype(np.float32))
    flags = ["--observations", observations, "--output", actions, "--batch-size", comparison.batch]
    results = []
    for backend in backends:
        own = options if backend == backends[0] else []
        rldb("infer", model, *flags, "--backend", backend, *own)
        results.append(np.load(actions)["actions"])
        if not np.allclose(results[-1], results[0], rtol=0, atol=1e-4):
            raise RuntimeError(f"{backend} and native disagree on {model.stem} {comparison.label}")


def measure(comparison: Comparison, job: Job, seconds: float) -> list[Record]:
    network, batch, folder = comparison.network, comparison.batch, job.folder
    models = [network.save(folder / "fp32.onnx")]
    if comparison.int8:
        models.append(comparison.int8.save(folder / "int8.onnx"))
    options = ["--backend-option", f"native:isa={job.options.isa or 'auto'}"]
    backends = [str(job.options.native or "native"), *RUNTIMES]
    for model in models:
        check_agreement(comparison, model, backends, options)
    rltools = comparison.policy and peers.rltools(comparison.policy, network, batch, folder)
    if rltools:
        check_agreement(comparison, models[0], [backends[0], str(rltools)], options)
    backends += [str(peer) for peer in (rltools, peers.reader(network, batch, folder)) if peer]
    options += [f"--backend={backend}" for backend in backends]
    options += [f"--batch-size={batch}", "--no-monitor"]
    if comparison.rate_hz:
        options += [f"--rate={comparison.rate_hz}", "--num-runs=1", "--num-warmup=5"]
    return rldb("benchmark", *models, *options, "--duration", seconds)


def medians_us(records: list[Record], precision: str) -> dict[str, float]:
    own = (record for record in records if Path(record["model"]["path"]).stem == precision)
    return {record["backend"]["name"]: p50_us(record) for record in own}


def add_rows(table: Table, comparison: Comparison, records: list[Record]) -> None:
    fp32 = medians_us(records, "fp32")
    to_beat = min(fp32[name] for name in RUNTIMES)

    def add(label: str, times: dict[str, float], target: float | None) -> None:
        ratio = to_beat / times["native"]
        is_met = ratio >= target if target else times["native"] <= fp32["native"] * SAME_SPEED
        cells = [three_digits(times[name]) if name in times else "" for name in COLUMNS]
        table.add(label, *cells, f"{ratio:.2f}", target or "as FP32", met(is_met))

    add(comparison.label, fp32, comparison.target)
    if comparison.int8:
        # Only these two differ: the runtimes are judged on FP32, and RLtools has no INT8.
        int8 = medians_us(records, "int8")
        int8 = {name: int8[name] for name in ("native", "read")}
        add(f"{comparison.label}, INT8 weights", int8, comparison.int8_target)


def native(job: Job) -> Iterator[Table]:
    seconds = job.size(1.5, 0.05)
    table, isa = Table("", ["Policy", *COLUMNS, "Ratio", "Target", "Met"]), ""
    for comparison in comparisons():
        if (job.options.only or "") in comparison.label:
            records = measure(comparison, job, seconds)
            add_rows(table, comparison, records)
            isa = records[0]["backend"]["options"]["isa"]
    if not table.rows:
        raise RuntimeError(f"no row has '{job.options.only}' in its name")
    table.caption = (
        f"`rldb benchmark POLICY.onnx --backend ... --duration {seconds}`: medians in µs. `native` "
        f"uses `{isa}`, and RLtools is {importlib.metadata.version('rltools')}."
    )
    yield table
