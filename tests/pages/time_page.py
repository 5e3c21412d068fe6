"""Times a page of 1,000 benchmarks, made of copies of the real ones in the file given."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import launch
from playwright.sync_api import Browser, sync_playwright

RECORDS = 1000
DEVICES = 20
REPEATS = 5
STOPWATCH = """
window.timings = new Promise((resolve) => new MutationObserver((_, observer) => {
  if (!document.querySelector(".js-line")) return;
  const drawn = performance.now();
  const [painted] = performance.getEntriesByName("first-contentful-paint");
  resolve([painted?.startTime ?? drawn, drawn]);
  observer.disconnect();
}).observe(document, { childList: true, subtree: true }));
"""


def write_copies(source: Path, path: Path) -> None:
    real = [json.loads(line) for line in source.read_text().splitlines()]
    with path.open("w") as file:
        for at in range(RECORDS):
            copy, record = at // len(real), real[at % len(real)]
            record["device"] = f"device-{copy % DEVICES}"
            record["model"] = {"path": f"policy-{copy // DEVICES}.onnx"}
            print(json.dumps(record, separators=(",", ":")), file=file)


def seconds_to_open(browser: Browser, path: Path) -> list[float]:
    """Until the answer shows, and until the first chart is drawn, by the page's own clock."""
    page = browser.new_page(offline=True, viewport={"width": 1400, "height": 900})
    page.add_init_script(STOPWATCH)
    page.goto(path.as_uri())
    milliseconds = page.evaluate("window.timings")
    page.close()
    return [value / 1000 for value in milliseconds]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        records, page = Path(folder, "records.jsonl"), Path(folder, "page.html")
        write_copies(Path(sys.argv[1]), records)
        browser, making, opening = launch(playwright), [], []
        for _ in range(REPEATS):
            began = time.perf_counter()
            subprocess.run(["rldb-report", records, "--output", page], check=True)
            making.append(time.perf_counter() - began)
            opening.append(seconds_to_open(browser, page))
        browser.close()
        answer, chart = map(statistics.median, zip(*opening, strict=True))
        print(
            f"{RECORDS} records, {records.stat().st_size / 2**20:.0f} MB: "
            f"{statistics.median(making):.2f} s to make a page of "
            f"{page.stat().st_size / 2**20:.1f} MB; its answer shows after {answer:.2f} s, "
            f"and its first chart after {chart:.2f} s"
        )


if __name__ == "__main__":
    main()
