"""Checks that contenders agree, and times them in turns."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..job import Job, Record, p50_us, records_in, rldb, run
from ..page import MISSED, Table, met, three_digits
from .policy import Policy

# How far actions may be from those in FP32. In a quantized file, a value that rounds the other way
# moves all that follows, so it may be off by a multiple of what that file is off by in the reference.
MAX_FP32_ERROR, MAX_PEER_INT8_ERROR, TIMES_THE_REFERENCE = 1e-4, 0.05, 1.5
NATIVE, RLTOOLS, READ = "native", "RLtools", "read"
RUNTIMES = XNNPACK, LITERT, ORT, TRACT = "XNNPACK", "LiteRT", "ORT", "tract"


@dataclass(frozen=True)
class Entry:
    """A backend or a peer's plugin, on one form of the policy, and the column that it is in."""

    column: str
    backend: str | Path
    form: str = "fp32"
    # Whether a plugin rounds the weights itself, though it is handed the FP32 file.
    rounds: bool = False

    @property
    def name(self) -> str:
        if self.column == NATIVE:
            return NATIVE
        return Path(self.backend).stem.removeprefix("librldb_")

    @property
    def is_fp32(self) -> bool:
        return self.form == "fp32" and not self.rounds


@dataclass
class Contest:
    """Runs the rows that `--only` leaves, and remembers why any of them failed."""

    job: Job
    failures: list[str] = field(default_factory=list)
    isa: str = ""
    policies: dict[str, Policy] = field(default_factory=dict)
    # How far each entry of the last race was from the FP32 actions.
    errors: dict[Entry, float] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.job.size(1.5, 0.05)

    def larger(self, name: str) -> Policy:
        """Its rows share it, since it takes a while to quantize."""
        if name not in self.policies:
            self.policies[name] = Policy(self.job, name)
        return self.policies[name]

    def native(self, form: str = "fp32") -> Entry:
        return Entry(NATIVE, self.job.options.native or "native", form)

    def flags(self, policy: Policy, entries: list[Entry], threads: int) -> list[object]:
        flags: list[object] = ["--batch-size", policy.batch, "--threads", threads]
        flags += [f"--backend={it}" for it in dict.fromkeys(entry.backend for entry in entries)]
        if self.job.options.isa and any(entry.column == NATIVE for entry in entries):
            flags.append(f"--backend-option=native:isa={self.job.options.isa}")
        if threads > 1 and any(entry.column == ORT for entry in entries):
            # native's threads spin between the steps of a run, and rldb's defaults deny ORT's that.
            # They stop when the run ends, so that they take no core from the next contender.
            spinning = ["intra_op.allow_spinning", "force_spinning_stop"]
            flags += [f"--backend-option=ort:session.{key}=1" for key in spinning]
        return flags

    def checked_error(self, policy: Policy, entry: Entry, threads: int) -> float:
        """A time means nothing unless the actions are right."""
        output = policy.folder / "actions.npz"
        flags = ["--observations", policy.observations, "--output", output]
        rldb("infer", policy.file(entry.form), *flags, *self.flags(policy, [entry], threads))
        error = policy.error_of(np.load(output)["actions"])
        allowed = MAX_PEER_INT8_ERROR if entry.rounds else MAX_FP32_ERROR
        if entry.form != "fp32":
            allowed += TIMES_THE_REFERENCE * policy.error_of(policy.reference_actions(entry.form))
        if entry.column == NATIVE and error > MAX_PEER_INT8_ERROR:
            # A file that rldb has quantized badly would otherwise excuse itself. A deep model loses
            # this much to any quantizer, so ours must then do as well as ONNX Runtime's.
            allowed = min(allowed, policy.error_of_peers_quantizer)
        if not error <= allowed:
            raise RuntimeError(f"{entry.name}'s actions for {entry.form} are off by {error:.2g}")
        return error

    def race(
        self, policy: Policy, entries: list[Entry], *more: object, threads: int = 1
    ) -> dict[Entry, Record]:
        """One call of `rldb benchmark`, in which the entries take turns."""
        acting = [entry for entry in entries if entry.column != READ]
        self.errors = {entry: self.checked_error(policy, entry, threads) for entry in acting}
        files = [policy.file(form) for form in dict.fromkeys(entry.form for entry in entries)]
        flags = [*self.flags(policy, entries, threads), "--no-monitor", "--num-runs=1"]
        flags += ["--num-warmup=5", "--duration", self.seconds, *more]
        # It tries every form on every backend, so it may fail for a pair that nobody entered.
        records = records_in(run("rldb", "benchmark", *files, *flags, statuses=(0, 1, 2)))
        pairs = {(Path(it["model"]["path"]).stem, it["backend"]["name"]): it for it in records}
        results = {entry: pairs[entry.form, entry.name] for entry in entries}
        for entry, record in results.items():
            if record["kind"] == "error":
                raise RuntimeError(record["message"])
            if entry.column == NATIVE:
                self.isa = record["backend"]["options"]["isa"]
        return results

    def add(self, table: Table, labels: list[str], measure: Callable[[], list[list[str]]]) -> None:
        """Adds rows that come from one measurement, which gives the cells after each label."""
        if not any((self.job.options.only or "") in label for label in labels):
            return
        try:
            rows = measure()
        except RuntimeError as error:
            traceback.print_exc()
            self.failures.append(f"{labels[0]}: {error}")
            rows = [["failed", *[""] * (len(table.headings) - 3), MISSED]] * len(labels)
        for label, cells in zip(labels, rows, strict=True):
            table.add(label, *cells)


def best_times(
    results: dict[Entry, Record], counts: Callable[[Entry], bool] = lambda _: True
) -> dict[str, float]:
    """Each column's least median, in µs, among the entries that count."""
    times: dict[str, float] = {}
    for entry in filter(counts, results):
        times[entry.column] = min(p50_us(results[entry]), times.get(entry.column, np.inf))
    return times


def ratio_table(caption: str, columns: list[str]) -> Table:
    return Table(caption, ["Policy", *columns, "Ratio", "Target", "Met"])


def ratio_cells(
    table: Table, times: dict[str, float], target: float, near_read: float | None = None
) -> list[str]:
    """The ratio is of the fastest peer. With `near_read`, that share above `read` will also do."""
    ratio = min(it for name, it in times.items() if name not in (NATIVE, READ)) / times[NATIVE]
    wanted, is_met = f"{target}", ratio >= target
    if near_read:
        wanted += f", or `read` + {near_read:.0%}"
        is_met = is_met or times[NATIVE] <= times[READ] * (1 + near_read)
    cells = [three_digits(times[name]) if name in times else "" for name in table.headings[1:-3]]
    return [*cells, f"{ratio:.2f}", wanted, met(is_met)]
