"""The time to make a page of many benchmarks, and to open it in Chromium."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from .job import EXAMPLE, Job, python_with, rldb, run, seconds_for
from .page import Table, met

DEVICES = 20
MAX_SECONDS = 2


def write_fleet(path: Path, count: int, samples: int) -> Path:
    """Copies of four real benchmarks, as if from many devices and models."""
    kinds = ["--rate=2000", "--profile", "--batch-size=8", "--batch-size=64"]
    real = [rldb("benchmark", EXAMPLE, "--num-runs", samples, kind)[0] for kind in kinds]
    with path.open("w") as file:
        for at in range(count):
            copy, record = at // len(real), real[at % len(real)]
            record["device"] = f"device-{copy % DEVICES}"
            record["model"] = {"path": f"policy-{copy // DEVICES}.onnx"}
            print(json.dumps(record, separators=(",", ":")), file=file)
    return path


def pages(job: Job) -> Iterator[Table]:
    count, repeats = job.size((1000, 5), (40, 1))
    caption = (
        f"`rldb-report fleet.jsonl --output fleet.html` for {count:,} benchmarks, and then the page "
        f"in Chromium: the medians of {repeats} runs, in seconds."
    )
    headings = ["Samples in a record", "Page, MB", "Making it", "Its answer", "Its first chart"]
    table, page = Table(caption, [*headings, "Target for each", "Met"]), job.folder / "fleet.html"
    for samples in (500, 5000):
        command = ["rldb-report", write_fleet(job.folder / "fleet.jsonl", count, samples)]
        making = statistics.median(seconds_for(*command, "-o", page) for _ in range(repeats))
        opening = json.loads(run(python_with("pages"), "tests/pages/time_page.py", page, repeats))
        seconds = [making, opening["answer_s"], opening["first_chart_s"]]
        cells = [f"{value:.2f}" for value in (page.stat().st_size / 2**20, *seconds)]
        table.add(f"{samples:,}", *cells, MAX_SECONDS, met(max(seconds) <= MAX_SECONDS))
    yield table
