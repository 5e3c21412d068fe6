"""Opens a page several times, and prints its median timings as JSON, for scripts/figures."""

import json
import statistics
import sys
from pathlib import Path

from browser import launch
from playwright.sync_api import Browser, sync_playwright

STOPWATCH = """
window.timings = new Promise((resolve) => new MutationObserver((_, observer) => {
  if (!document.querySelector(".js-line")) return;
  const drawn = performance.now();
  const [painted] = performance.getEntriesByName("first-contentful-paint");
  resolve([painted?.startTime ?? drawn, drawn]);
  observer.disconnect();
}).observe(document, { childList: true, subtree: true }));
"""


def seconds_to_open(browser: Browser, path: Path) -> list[float]:
    """Until the answer shows, and until the first chart is drawn, by the page's own clock."""
    page = browser.new_page(offline=True, viewport={"width": 1400, "height": 900})
    page.add_init_script(STOPWATCH)
    page.goto(path.as_uri())
    milliseconds = page.evaluate("window.timings")
    page.close()
    return [value / 1000 for value in milliseconds]


def main(page: Path, repeats: int) -> None:
    with sync_playwright() as playwright:
        browser = launch(playwright)
        timings = [seconds_to_open(browser, page) for _ in range(repeats)]
        browser.close()
    answer, chart = map(statistics.median, zip(*timings, strict=True))
    print(json.dumps({"answer_s": answer, "first_chart_s": chart}))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
