"""The flow head, the diffusion U-Net and ACT, against ONNX Runtime and tract in FP32."""

from functools import partial

from ..page import Table, met
from . import peers
from .contest import NATIVE, ORT, TRACT, Contest, Entry, best_times, ratio_cells, ratio_table

FORMS = {"fp32": "", "static": ", static INT8"}
# Each contest's label, policy and threads, and the target of each form on `native`.
CONTESTS: list[tuple[str, str, int, dict[str, float]]] = [
    ("Flow head", "flow", 1, {"fp32": 1.1, "static": 2.5}),
    ("Diffusion U-Net", "unet", 1, {"fp32": 2}),
    ("ACT", "act", 1, {"fp32": 1.1, "static": 1.5}),
    ("ACT on 2 threads", "act", 2, {"fp32": 1.1, "static": 1.5}),
]
MAX_FLOW_MB = 15


def larger_policies(contest: Contest) -> Table:
    table = ratio_table("The peers are in FP32. Medians in µs.", [NATIVE, ORT, TRACT])

    def measure(name: str, threads: int, targets: dict[str, float]) -> list[list[str]]:
        policy, rivals = contest.larger(name), [Entry(ORT, "ort")]
        # tract's C API has no threads, and rldb's plugin declines the U-Net's ConvTranspose.
        rivals += [peers.stock_tract(policy)] if threads == 1 else []
        rivals += [Entry(TRACT, "tract")] if name != "unet" else []
        results = contest.race(policy, [*map(contest.native, targets), *rivals], threads=threads)
        if "static" in targets and threads == 1:
            error = contest.errors[contest.native("static")]
            table.caption += (
                f" As static INT8, `{name}` is off by {error:.1%}, and by "
                f"{policy.error_of_peers_quantizer:.1%} from ONNX Runtime's quantizer."
            )
        rows = []
        for form, target in targets.items():
            times = best_times({entry: results[entry] for entry in [contest.native(form), *rivals]})
            rows.append(ratio_cells(table, times, target))
        return rows

    for label, name, threads, targets in CONTESTS:
        labels = [label + FORMS[form] for form in targets]
        contest.add(table, labels, partial(measure, name, threads, targets))
    return table


def memory(contest: Contest) -> Table:
    caption = "The peak of the process that runs `native`, with rldb's own part of it:"
    table = Table(caption, ["Policy", "File, MB", "Peak, MB", "Target", "Met"])

    def measure() -> list[list[str]]:
        policy = contest.larger("flow")
        rows = []
        for record in contest.race(policy, list(map(contest.native, FORMS))).values():
            size_mb, peak_mb = record["model"]["size_bytes"] / 2**20, record["peak_rss_mb"]
            cells = [f"{size_mb:.2f}", f"{peak_mb:.1f}", f"{MAX_FLOW_MB}"]
            rows.append([*cells, met(peak_mb < MAX_FLOW_MB)])
        return rows

    contest.add(table, [f"Flow head{ending}" for ending in FORMS.values()], measure)
    return table
