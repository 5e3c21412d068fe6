"""Times rldb-net and Python servers in turns, and prints the records, for scripts/figures."""

import json
import sys

from support import MLP, PROTOCOLS, ours, rldb, theirs


def main(runs: int) -> None:
    flags = ["--obs-shape", 3, "--num-runs", runs, "--num-warmup", runs // 20, "--no-monitor"]
    with ours(MLP) as addresses:
        for protocol in PROTOCOLS:
            with theirs(protocol, MLP) as peer:
                own, python = rldb("benchmark", addresses[protocol], peer, *flags)
            print(json.dumps({"protocol": protocol, "ours": own, "theirs": python}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
