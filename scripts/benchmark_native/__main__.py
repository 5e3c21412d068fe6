"""Times native beside tract, ONNX Runtime, RLtools and a mere read of the weights."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import peers
from .models import Mlp, Network, atari_cnn, mlp

Record = dict[str, Any]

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


def rldb(*arguments: str | Path) -> list[Record]:
    done = subprocess.run(["rldb", *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"rldb {arguments[0]} failed:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def check_agreement(
    comparison: Comparison, model: Path, backends: list[str], options: list[str]
) -> None:
    """A time means nothing unless the actions are right."""
    observations, actions = model.with_name("observations.npy"), model.with_name("actions.npz")
    shape = (max(comparison.batch, CHECKED_ROWS), *comparison.network.input_shape)
    np.save(observations, np.random.default_rng(0).normal(size=shape).astype(np.float32))
    results = []
    for backend in backends:
        own = options if backend == backends[0] else []
        rldb(
            "infer",
            model,
            "--observations",
            observations,
            "--output",
            actions,
            "--batch-size",
            str(comparison.batch),
            "--backend",
            backend,
            *own,
        )
        results.append(np.load(actions)["actions"])
        if not np.allclose(results[-1], results[0], rtol=0, atol=1e-4):
            sys.exit(f"{backend} and native disagree on {model.stem} {comparison.label}")


def measure(comparison: Comparison, arguments: argparse.Namespace, folder: Path) -> list[Record]:
    network, batch = comparison.network, comparison.batch
    models = [network.save(folder / "fp32.onnx")]
    if comparison.int8:
        models.append(comparison.int8.save(folder / "int8.onnx"))
    options = ["--backend-option", f"native:isa={arguments.isa}"]
    backends = [arguments.native, *RUNTIMES]
    for model in models:
        check_agreement(comparison, model, backends, options)
    rltools = comparison.policy and peers.rltools(comparison.policy, network, batch, folder)
    if rltools:
        check_agreement(comparison, models[0], [arguments.native, str(rltools)], options)
    backends += [str(peer) for peer in (rltools, peers.reader(network, batch, folder)) if peer]
    options += [word for backend in backends for word in ("--backend", backend)]
    options += ["--batch-size", str(batch), "--no-monitor"]
    if comparison.rate_hz:
        options += ["--rate", str(comparison.rate_hz), "--num-runs", "1", "--num-warmup", "5"]
    return rldb("benchmark", *models, *options, "--duration", str(arguments.duration))


def medians_us(records: list[Record], precision: str) -> dict[str, float]:
    own = (record for record in records if Path(record["model"]["path"]).stem == precision)
    return {record["backend"]["name"]: record["latency"]["p50_ms"] * 1000 for record in own}


def row(label: str, times: dict[str, float], ratio: float, target: str, is_met: bool) -> str:
    def cell(time: float) -> str:
        return f"{time:.{2 if time < 10 else 1 if time < 100 else 0}f}"

    cells = [cell(times[name]) if name in times else "" for name in COLUMNS]
    return f"| {' | '.join([label, *cells, f'{ratio:.2f}', target, 'yes' if is_met else 'no'])} |"


def rows(comparison: Comparison, records: list[Record]) -> Iterator[str]:
    fp32 = medians_us(records, "fp32")
    to_beat = min(fp32[name] for name in RUNTIMES)
    ratio = to_beat / fp32["native"]
    yield row(comparison.label, fp32, ratio, f"{comparison.target:g}", ratio >= comparison.target)
    if comparison.int8:
        # Only these two differ: the runtimes are judged on FP32, and RLtools has no INT8.
        int8 = medians_us(records, "int8")
        int8 = {name: time for name, time in int8.items() if name in ("native", "read")}
        ratio, label = to_beat / int8["native"], f"{comparison.label}, INT8 weights"
        if comparison.int8_target is None:
            yield row(label, int8, ratio, "as FP32", int8["native"] <= fp32["native"] * SAME_SPEED)
        else:
            yield row(
                label, int8, ratio, f"{comparison.int8_target:g}", ratio >= comparison.int8_target
            )


def describe(records: list[Record]) -> str:
    backends = {record["backend"]["name"]: record["backend"] for record in records}
    versions = ", ".join(f"{name} {backends[name]['version']}" for name in ["native", *RUNTIMES])
    cpu = records[0]["platform"].get("cpu_name", records[0]["platform"]["arch"])
    return f"{cpu}, {backends['native']['options']['isa']}; {versions}. Medians in microseconds."


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-native", description=__doc__)
    parser.add_argument("--duration", type=float, default=3, help="seconds for each contender")
    parser.add_argument("--isa", default="auto", help="native's instruction set")
    parser.add_argument("--native", default="native", help="a plugin to time as native")
    parser.add_argument("--only", default="", help="only the rows whose name has this text")
    arguments = parser.parse_args()
    if shutil.which("rldb") is None:
        sys.exit("rldb is not on the PATH; run scripts/benchmark-native")
    chosen = [each for each in comparisons() if arguments.only in each.label]
    if not chosen:
        parser.error(f"no row has '{arguments.only}' in its name")
    for comparison in chosen:
        with tempfile.TemporaryDirectory() as folder:
            records = measure(comparison, arguments, Path(folder))
        if comparison is chosen[0]:
            headings = ["Policy", *COLUMNS, "Ratio", "Target", "Met"]
            print(f"{describe(records)}\n\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
        print(*rows(comparison, records), sep="\n", flush=True)


if __name__ == "__main__":
    main()
