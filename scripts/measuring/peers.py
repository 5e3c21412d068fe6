"""Compiles the contenders that are not backends into plugins, each for one policy and batch."""

import importlib.util
import platform
from pathlib import Path

from .job import ROOT, run
from .models import Mlp, Network

HERE = Path(__file__).parent
RLTOOLS_ACTIVATIONS = {"Tanh": "TANH", "Relu": "RELU"}


def compile_peer(name: str, network: Network, batch: int, folder: Path, flags: list[str]) -> Path:
    plugin = folder / f"librldb_{name}.so"
    shapes = {"INPUT": network.input_shape, "OUTPUT": network.output_shape}
    tuning = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    command = ["c++", "-std=c++17", "-O3", tuning, "-fPIC", "-c", *flags]
    command += [f'-DPEER_NAME="{name}"', f"-I{ROOT / 'backends/abi/include'}"]
    for side, shape in shapes.items():
        command.append(f"-DPEER_{side}={','.join(map(str, (batch, *shape)))}")
    code = folder / f"{name}.o"
    run(*command, HERE / f"{name}.cpp", "-o", code)
    # Linked apart, or -ffast-math would change the floating-point mode of the whole process.
    run("c++", "-shared", code, "-o", plugin)
    return plugin


def reader(network: Network, batch: int, folder: Path) -> Path:
    return compile_peer("read", network, batch, folder, [])


def rltools(policy: Mlp, network: Network, batch: int, folder: Path) -> Path | None:
    """With the flags that its Python package uses. It has no ELU."""
    package = importlib.util.find_spec("rltools")
    if policy.activation not in RLTOOLS_ACTIVATIONS or package is None or package.origin is None:
        return None
    weights = folder / "weights.f32"
    weights.write_bytes(b"".join(part.tobytes() for layer in network.layers for part in layer))
    flags = [
        "-ffast-math",
        f"-I{Path(package.origin).parent / 'external/rl_tools/include'}",
        f"-DPEER_SIZES={','.join(map(str, policy.sizes))}",
        f"-DPEER_ACTIVATION={RLTOOLS_ACTIVATIONS[policy.activation]}",
        f"-DPEER_BATCH={batch}",
        f'-DPEER_WEIGHTS="{weights}"',
    ]
    return compile_peer("rltools", network, batch, folder, flags)
