"""Public walking policies in MuJoCo, against a reference runner in Python."""

import math
import resource
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from .job import Job, rldb, rows_of, run
from .page import Table, met
from .totals import Totals

MAX_RETURN_GAP_PERCENT = 2
DELAYS_MS = (10, 20, 30, 40, 60)
PUSHED_POLICY, HARD_PUSH_SPEED = "rl_lab_g1", 1.5
MAX_FALL_RATIO, MIN_P_VALUE = 1.25, 0.05
TIMED_POLICIES = ("rl_sar_go2_robot_lab", "rl_sar_go2_himloco")
MIN_SPEED_RATIO, MAX_MARGIN_S = 1.8, 180


def in_task(job: Job, policy: str) -> list[object]:
    folder = job.data / "legged" / policy
    return [folder / "policy.onnx", "--env", folder / "task.yaml"]


def walking(job: Job) -> Iterator[Table]:
    episodes = job.size(40, 4)
    caption = (
        f"`rldb evaluate policy.onnx --env task.yaml --n-episodes {episodes}` against the runner's "
        f"mean return on the same seeds. The target is within {MAX_RETURN_GAP_PERCENT}%."
    )
    headings = ["Policy", "Runner", "rldb", "Apart, %", "Falls", "Standing", "Met"]
    table = Totals(caption, headings, noun="Policies", shown=headings[2:-1])
    for row in job.some(rows_of(job.data / "legged/returns.tsv")):
        ours = rldb("evaluate", *in_task(job, row["policy"]), "--n-episodes", episodes)[0]
        played = rows_of(job.data / "legged" / row["policy"] / "episodes.tsv")[:episodes]
        theirs = statistics.mean(float(episode["return"]) for episode in played)
        gap = 100 * abs(ours["mean_reward"] / theirs - 1)
        cells = [f"{theirs:.3f}", f"{ours['mean_reward']:.3f}", f"{gap:.2f}", ours["failures"]]
        standing = f"{ours['locomotion']['standing_reward']:.1f}"
        table.add(row["policy"], *cells, standing, met(gap <= MAX_RETURN_GAP_PERCENT))
    yield table
    yield delays(job)


def delays(job: Job) -> Table:
    study = rows_of(job.data / "legged/study/study.tsv")
    late = {(row["policy"], row["variant"]): row for row in study if "delay" in row["variant"]}
    listed = ",".join(map(str, DELAYS_MS))
    caption = (
        f"`rldb evaluate --n-episodes 20 --delay-ms {listed}` against the runner: each policy's "
        "largest gap at any delay. The target is a gap in mean return within the 95% interval of "
        "the difference."
    )
    headings = ["Policy", "Gap in mean return", "Gap in falls", "Met"]
    table = Totals(caption, headings, noun="Policies", shown=headings[1:-1])
    for policy in job.some(sorted({policy for policy, _ in late})):
        return_gap, fall_gap, is_close = 0.0, 0, True
        for ours in rldb(
            "evaluate", *in_task(job, policy), "--n-episodes", 20, "--delay-ms", listed
        ):
            row = late[policy, f"delay{ours['delay']['ms']:.0f}"]
            # The study's interval is of paired differences, as a share of the return on time.
            on_time = float(row["return"]) / (1 + float(row["change_percent"]) / 100)
            noise = math.sqrt(2) * float(row["half_width_95"]) / 100 * on_time
            gap = abs(ours["mean_reward"] - float(row["return"]))
            is_close &= gap <= noise
            return_gap = max(return_gap, gap)
            fall_gap = max(fall_gap, abs(ours["failures"] - int(row["falls"])))
        table.add(policy, f"{return_gap:.2f}", fall_gap, met(is_close))
    return table


def pushes(job: Job) -> Iterator[Table]:
    model, _, task = in_task(job, PUSHED_POLICY)
    static, pushed = job.folder / "static.onnx", job.folder / "pushed.yaml"
    rldb(
        "quantize", model, "--env", task, "--mode", "static", "--output", static, "--n-episodes", 2
    )
    text = Path(str(task)).read_text().replace("robot: ..", f"robot: {job.data / 'legged'}")
    pushed.write_text(text.replace("push_speed: 0.5", f"push_speed: {HARD_PUSH_SPEED}"))
    episodes = job.size(300, 10)
    fell = []
    for form in (model, static):
        lengths = rldb("evaluate", form, "--env", pushed, "--n-episodes", episodes)[0]["lengths"]
        fell.append([length < max(lengths) for length in lengths])
    only_static = sum(b and not a for a, b in zip(*fell, strict=True))
    tosses = sum(a != b for a, b in zip(*fell, strict=True))
    p_value = sum(math.comb(tosses, heads) for heads in range(only_static, tosses + 1)) / 2**tosses
    ratio = sum(fell[1]) / max(sum(fell[0]), 1)
    caption = (
        f"`{PUSHED_POLICY}` as `static`, calibrated on its own task, in {episodes} paired episodes "
        f"with pushes of {HARD_PUSH_SPEED} m/s. The targets are at most {MAX_FALL_RATIO} times the "
        f"falls, and p of {MIN_P_VALUE} or more by the one-sided sign test."
    )
    table = Table(caption, ["Falls as FP32", "Falls as static", "Ratio", "p", "Met"])
    is_met = met(ratio <= MAX_FALL_RATIO and p_value >= MIN_P_VALUE)
    table.add(sum(fell[0]), sum(fell[1]), f"{ratio:.2f}", f"{p_value:.2f}", is_met)
    yield table


def cpu_seconds(*command: object) -> float:
    """With those of all its children."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def stepping(job: Job) -> Iterator[Table]:
    turns, episodes = job.size((5, 20), (1, 3))
    caption = (
        f"Steps of the policy a CPU-second in {episodes} episodes, without the start of either "
        f"program: the medians of {turns} turns each. The target is {MIN_SPEED_RATIO} times."
    )
    table = Table(caption, ["Go2 policy", "rldb", "Runner", "Ratio", "Met"])
    for policy in TIMED_POLICIES:
        folder = job.data / "legged" / policy
        commands: list[list[object]] = [
            ["rldb", "evaluate", *in_task(job, policy), "--threads", 1, "--n-episodes"],
            [sys.executable, job.data / "legged/runner.py", folder, "--episodes"],
        ]
        steps = sum(int(row["steps"]) for row in rows_of(folder / "episodes.tsv")[1 : episodes + 1])
        rates: list[list[float]] = [[], []]
        for _ in range(turns):
            for command, own in zip(commands, rates, strict=True):
                own.append(steps / (cpu_seconds(*command, episodes + 1) - cpu_seconds(*command, 1)))
        ours, theirs = map(statistics.median, rates)
        cells = [f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"]
        table.add(policy, *cells, met(ours / theirs >= MIN_SPEED_RATIO))
    yield table

    caption = f"`rldb margin` with its defaults. The target is under {MAX_MARGIN_S} s."
    headings = ["Go2 policy", "Delay, ms", "Push, m/s", "Noise", "Episodes", "Seconds", "Met"]
    table = Table(caption, headings)
    for policy in job.size(TIMED_POLICIES, TIMED_POLICIES[:0]):
        began = time.monotonic()
        margin = rldb("margin", *in_task(job, policy))[0]
        seconds = time.monotonic() - began
        cells = [f"{margin[name]:g}" for name in ("delay_ms", "push_speed", "sensor_noise")]
        played = sum(trial["episodes"] for trial in margin["trials"])
        table.add(policy, *cells, f"{played:,}", f"{seconds:.0f}", met(seconds < MAX_MARGIN_S))
    yield table
