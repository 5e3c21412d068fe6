"""What `tune --goal size` gives for each zoo agent, judged on fresh seeds."""

import sys
import tempfile
import time
from pathlib import Path

from .commands import print_header, print_row, rldb
from .quantizers import built_in_agents


def main(zoo: Path, tuned: Path) -> None:
    print_header("Agent", "Mode", "Times smaller", "Verdict", "Seconds")
    for agent in built_in_agents(zoo):
        began = time.perf_counter()
        mode = rldb("tune", agent, "--goal", "size", "--output-model", tuned)[-1]["mode"]
        seconds = f"{time.perf_counter() - began:.0f}"
        fresh = rldb("compare", agent, tuned)[0]
        ratio = f"{fresh['size_ratio']:.2f}"
        print_row(f"{agent.parts[-3]} {agent.stem}", mode, ratio, fresh["verdict"], seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder) / "tuned.onnx")
