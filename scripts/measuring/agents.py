"""Public agents against their own libraries: actions, returns and closed-loop speed."""

import math
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

from .job import Job, python_with, rldb, rows_of, run
from .page import Table, met
from .totals import Totals

BACKENDS = ["native", "ort", "tract"]
MAX_DIFFERENCE = 1e-4
MAX_STANDARD_ERRORS = 3
# A last digit can send a chaotic episode another way.
MIN_MATCHING_SEEDS = 18
# The agent, the environment that it runs in, rldb's steps and threads, and the target ratio.
SPEED_CASES = [
    ("CartPole-v1", "CartPole-v1", 1_000_000, 1, 300),
    ("LunarLander-v2", "LunarLander-v3", 30_000, 1, 5),
    ("LunarLander-v2", "LunarLander-v3", 60_000, os.cpu_count() or 1, 5),
]

Row = dict[str, str]


def zoo_agent(job: Job, algo: str, env: str) -> Path:
    return job.data / f"zoo/{algo}/{env}_1/{env}.zip"


def built_in_agents(job: Job) -> Iterator[tuple[str, Path, Row]]:
    """The name, file and known returns of each zoo agent whose environment is built in."""
    for row in job.some(rows_of(job.data / "returns.tsv")):
        yield f"{row['algo']} {row['env']}", zoo_agent(job, row["algo"], row["env"]), row


def accuracy(job: Job) -> Iterator[Table]:
    rows = [row for row in rows_of(job.data / "models.tsv") if "MUST REFUSE" not in row["traits"]]
    agents = [job.data / row["path"] for row in job.some(rows)]
    caption = (
        f"`rldb verify AGENT --golden AGENT.golden.npz --backend NAME` for {len(agents)} SB3 and "
        "d3rlpy agents:"
    )
    table = Table(caption, ["Backend", "Agents that pass", "Largest difference", "Target", "Met"])
    flags = [f"--backend={backend}" for backend in BACKENDS]
    records = [
        record
        for agent in agents
        for record in rldb("verify", agent, "--golden", agent.with_suffix(".golden.npz"), *flags)
    ]
    for backend in BACKENDS:
        own = [record for record in records if record["backend"]["name"] == backend]
        passed = sum(record["passed"] for record in own)
        largest = max(record["max_abs_diff"] for record in own)
        is_met = met(passed == len(agents) and largest <= MAX_DIFFERENCE)
        table.add(backend, passed, f"{largest:.1e}", f"{MAX_DIFFERENCE:.0e}", is_met)
    yield table


def zoo(job: Job) -> Iterator[Table]:
    steps = job.size(150_000, 5000)
    caption = (
        f"`rldb zoo --no-hub --n-timesteps {steps}` against the zoo's published means, and `rldb "
        "evaluate AGENT.zip --n-episodes 20` against the same seeds in Gymnasium. The targets are "
        f"{MAX_STANDARD_ERRORS} standard errors at most, and {MIN_MATCHING_SEEDS} seeds at least."
    )
    headings = ["Agent", "Published", "rldb", "Standard errors apart", "Seeds within 1%", "Met"]
    table = Totals(caption, headings, noun="Agents", shown=headings[3:-1])
    for name, agent, row in built_in_agents(job):
        flags = ["--log-dir", job.data / "zoo", "--algo", row["algo"], "--env", row["env"]]
        ours = rldb("zoo", "--no-hub", "--n-timesteps", steps, *flags, folder=job.folder)[0]
        mean, published = ours["mean_reward"], float(row["published_mean"])
        # The zoo's table is of as many steps, and so of about as many episodes.
        spread = math.hypot(ours["std_reward"], float(row["published_std"]))
        error, gap = spread / math.sqrt(ours["eval_episodes"]), abs(mean - published)
        apart = gap / error if error else math.inf if gap else 0.0
        theirs = [float(cell) for cell in row["returns_seed_0_to_19"].split(",")]
        returns = rldb("evaluate", agent, "--n-episodes", len(theirs))[0]["returns"]
        matching = sum(abs(a - b) <= 0.01 * abs(b) for a, b in zip(returns, theirs, strict=True))
        is_met = met(apart <= MAX_STANDARD_ERRORS and matching >= MIN_MATCHING_SEEDS)
        table.add(name, f"{published:.1f}", f"{mean:.1f}", f"{apart:.1f}", matching, is_met)
    yield table


def speed(job: Job) -> Iterator[Table]:
    agents = [zoo_agent(job, "ppo", name) for name, *_ in SPEED_CASES]
    python, (turns, share) = python_with("pytorch"), job.size((3, 1), (1, 20))
    caption = (
        "`rldb evaluate AGENT.zip --n-timesteps N --threads N`, in steps a second: the medians of "
        f"{turns} turns each."
    )
    table = Table(caption, ["Zoo PPO", "Threads", "rldb", "SB3", "Ratio", "Target", "Met"])
    for agent, (_, env_id, steps, threads, target) in zip(agents, SPEED_CASES, strict=True):
        flags = ["--n-timesteps", steps // share, "--threads", threads, "--python", python]
        ours, theirs = [], []
        for _ in range(turns):
            ours.append(rldb("evaluate", agent, *flags)[0]["steps_per_s"])
            theirs.append(float(run(python, "-m", "measuring.sb3", agent, env_id, 5000 // share)))
        own, sb3 = statistics.median(ours), statistics.median(theirs)
        cells = [f"{own:,.0f}", f"{sb3:,.0f}", f"{own / sb3:.1f}"]
        table.add(env_id, threads, *cells, target, met(own / sb3 >= target))
    yield table
