"""The largest MLP in the forms that `rldb quantize` gives it, and in the peers' own INT8."""

from ..job import p50_us
from ..models import mlp
from ..page import Table, met, three_digits
from . import peers
from .contest import (
    NATIVE,
    ORT,
    RUNTIMES,
    TRACT,
    Contest,
    Entry,
    best_times,
    ratio_cells,
    ratio_table,
)
from .policy import Policy
from .small import LEGGED, runtimes

OVER_FP32, OVER_INT8 = 5, 1.3
FORMS = ["fp32", "fp16", "weights", "dynamic", "static"]


def in_int8(contest: Contest) -> Table:
    caption = f"{LEGGED.name} as static INT8 on `native`, medians in µs."
    table = ratio_table(caption, [NATIVE, *RUNTIMES])
    table.headings[0] = "Against"

    def measure() -> list[list[str]]:
        network = mlp(LEGGED)
        policy, native = Policy(contest.job, network), contest.native("static")
        dynamic = peers.litert(policy, network, "dynamic")
        integer = peers.litert(policy, network, "integer")
        entries = [native, *runtimes(policy, network), *dynamic, *integer]
        entries += [Entry(ORT, "ort", "static"), Entry(ORT, "ort", "dynamic")]
        results = contest.race(policy, [*entries, Entry(TRACT, "tract", "static")])

        def described(entry: Entry) -> str:
            error = contest.errors[entry]
            return f"{three_digits(p50_us(results[entry]))} and is off by {error:.1%}"

        table.caption += (
            f" A peer's INT8 is its fastest form. XNNPACK's full-integer one takes "
            f"{described(integer[0])}, and its dynamic-range one takes {described(dynamic[0])}."
        )
        fp32 = best_times(results, lambda entry: entry == native or entry.is_fp32)
        int8 = best_times(results, lambda entry: not entry.is_fp32)
        return [ratio_cells(table, fp32, OVER_FP32), ratio_cells(table, int8, OVER_INT8)]

    contest.add(table, ["The peers in FP32", "The peers in INT8"], measure)
    return table


def in_every_form(contest: Contest) -> Table:
    caption = f"Each form of {LEGGED.name} on `native`:"
    table = Table(caption, ["Form", "Median, µs", "Off by", "Target", "Met"])

    def measure() -> list[list[str]]:
        policy = Policy(contest.job, mlp(LEGGED))
        results = contest.race(policy, [contest.native(form) for form in FORMS])
        times = {entry.form: p50_us(record) for entry, record in results.items()}
        judged = {"weights": ["No slower than `fp16`", met(times["weights"] <= times["fp16"])]}
        return [
            [
                three_digits(times[entry.form]),
                f"{contest.errors[entry]:.2%}",
                *judged.get(entry.form, ["", ""]),
            ]
            for entry in results
        ]

    contest.add(table, [f"`{form}`" for form in FORMS], measure)
    return table
