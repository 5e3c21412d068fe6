"""Each zoo agent's mean return after rldb's quantizer and ONNX Runtime's."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnxruntime import quantization

from .commands import print_header, print_row, rldb

BUILT_IN = (
    "Acrobot-v1",
    "CartPole-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
    "Pendulum-v1",
)
SAMPLES = 2000
CALIBRATION_SEED = 1_000_000
MARKS = {"pass": "", "caution": " ?", "fail": " ✗"}


def by_onnx_runtime(source: Path, calibration: Path) -> Iterator[Path]:
    """Per channel, and for static symmetric with float biases, as rldb does."""
    dynamic, static = source.with_name("ort_dynamic.onnx"), source.with_name("ort_static.onnx")
    quantization.quantize_dynamic(source, dynamic, per_channel=True)
    yield dynamic
    batches = iter([{"observation": np.load(calibration)["observations"]}])
    quantization.quantize_static(
        source,
        static,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        per_channel=True,
        op_types_to_quantize=["Gemm", "MatMul"],
        extra_options={"ActivationSymmetric": True, "QuantizeBias": False},
    )
    yield static


def by_rldb(source: Path, calibration: Path) -> Iterator[Path]:
    for mode in ("dynamic", "static", "weights"):
        path = source.with_name(f"{mode}.onnx")
        rldb(
            "quantize",
            source,
            "-m",
            mode,
            "--calibration-file",
            calibration,
            "--no-env",
            "-o",
            path,
        )
        yield path


def judged(source: Path, candidate: Path) -> str:
    record = rldb("compare", source, candidate)[0]
    return f"{record['reward']['candidate_mean']:.1f}{MARKS[record['verdict']]}"


def measure(agent: Path, folder: Path) -> None:
    source, calibration = folder / "fp32.onnx", folder / "rows.npz"
    rldb("export", agent, source)
    rldb(
        "calibrate", "--model", source, "-n", SAMPLES, "--seed", CALIBRATION_SEED, "-o", calibration
    )
    quantized = [*by_onnx_runtime(source, calibration), *by_rldb(source, calibration)]
    print_row(
        f"{agent.parts[-3]} {agent.stem}",
        f"{rldb('evaluate', source)[0]['mean_reward']:.1f}",
        *(judged(source, path) for path in quantized),
    )


def built_in_agents(zoo: Path) -> list[Path]:
    return [agent for agent in sorted(zoo.glob("*/*/*.zip")) if agent.stem in BUILT_IN]


def main(zoo: Path) -> None:
    logging.disable(logging.WARNING)
    print_header("Agent", "FP32", "ORT dynamic", "ORT static", "dynamic", "static", "weights")
    for agent in built_in_agents(zoo):
        with tempfile.TemporaryDirectory() as folder:
            measure(agent, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
