"""Writes the graphs that the fuzzer starts from into the current folder."""

from pathlib import Path

import graphs

SEEDS = (
    graphs.with_operator("Tanh"),
    graphs.quantized(graphs.INT8),
    graphs.quantized(graphs.UINT8, between="Identity"),
    graphs.quantized(None),
    graphs.with_casts(),
)

for number, seed in enumerate(SEEDS):
    Path(f"{number}.onnx").write_bytes(seed)
