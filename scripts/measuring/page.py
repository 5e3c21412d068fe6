"""Tables in Markdown, and the regions of the page that hold them."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .job import rldb, run

MISSED = "**no**"


def met(is_met: bool) -> str:
    return "yes" if is_met else MISSED


def three_digits(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def failure(reason: str) -> str:
    return paragraph(f"**The measurement failed:** `{' '.join(reason.replace('`', ' ').split())}`")


@dataclass
class Table:
    """The caption gives the command that was measured."""

    caption: str
    headings: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append([str(cell).replace("|", r"\|") for cell in cells])

    def misses(self) -> int:
        return sum(MISSED in row for row in self.rows)

    def markdown(self) -> str:
        lines = [f"| {' | '.join(cells)} |" for cells in [self.headings, *self.rows]]
        lines.insert(1, "|" + "---|" * len(self.headings))
        return "\n".join([paragraph(self.caption), "", *lines])


class Machine:
    def __init__(self) -> None:
        self.info = rldb("info")[0]
        name = self.info.get("cpu_name", self.info["arch"])
        self.cpus = f"{name} with {self.info['cpu_count']} CPUs"

    def description(self) -> str:
        info = self.info
        backends = [f"{it['name']} {it['version']}" for it in info["backends"] if it["available"]]
        table = Table("From `rldb info`, at the latest measurement:", ["What", "Which"])
        table.add("Processor", f"{self.cpus}, {info['arch']}")
        table.add("Memory", f"{info['total_memory_gb']:.0f} GB")
        table.add("GPU", info.get("gpu_name", "None"))
        table.add("rldb", f"{info['rldb_version']}, by {run('rustc', '--version').split(' (')[0]}")
        table.add("Backends", ", ".join(backends))
        return table.markdown()

    def stamp(self, section: str, is_trial: bool) -> str:
        """Sections can be redone apart, so each says where it was measured."""
        command = f"scripts/figures {section}{' --trial' if is_trial else ''}"
        return f"*`{command}`: rldb {self.info['rldb_version']} on {self.cpus}.*"


def region(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- figures: {name} -->\n).*?(?=<!-- end of {name} -->)", re.DOTALL)


def check_regions(page: Path, names: Iterable[str]) -> None:
    for name in names:
        if not region(name).search(page.read_text()):
            marks = f"<!-- figures: {name} --> and <!-- end of {name} -->"
            raise SystemExit(f"error: {page} has no place for '{name}'; add the lines {marks}")


def rewrite(page: Path, regions: dict[str, str]) -> None:
    text = page.read_text()
    for name, content in regions.items():
        before, after = region(name).split(text)
        text = f"{before}{content}\n{after}"
    draft = page.with_suffix(".partial")
    draft.write_text(text)
    draft.replace(page)
