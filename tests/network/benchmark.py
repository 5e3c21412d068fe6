"""Round trips on loopback to rldb-net and to Python servers with ONNX Runtime, in turns."""

import sys

from support import MLP, PROTOCOLS, ours, rldb, theirs

TARGET = 0.5


def main() -> int:
    print("| Protocol | rldb-net, µs | Of that in the server | Python, µs | Ratio |")
    print("|---|---|---|---|---|")
    worst = 0.0
    with ours(MLP) as addresses:
        for protocol in PROTOCOLS:
            with theirs(protocol, MLP) as peer:
                flags = ["--obs-shape", 3, "--num-runs", 10_000, "--num-warmup", 500]
                records = rldb("benchmark", addresses[protocol], peer, *flags, "--no-monitor")
            own, python = (record["latency"]["p50_ms"] * 1000 for record in records)
            inside = records[0]["phases_ms"]["server"] * 1000
            print(f"| {protocol} | {own:.1f} | {inside:.1f} | {python:.1f} | {own / python:.2f} |")
            worst = max(worst, own / python)
    if worst > TARGET:
        print(f"A ratio of medians is over the target of {TARGET}.")
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
