"""Kills a trainer under its agents, and checks what it stored. Prints its figures as JSON.

It plays the learner too: it takes each trajectory away at once, so that one that is stored again
shows up again, and it keeps writing new models.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

MODEL = Path(__file__).parents[1] / "examples" / "pendulum.onnx"
# Short episodes keep uploads in flight, for the kill to land among.
PLAYING = ["--env=Pendulum-v1", "--rate=100", "--max-episode-steps=40", "--action-noise=0.1"]
ROUND_S = 0.05
ROUNDS_FOR_EACH_MODEL = 10
OUTAGE_S = 0.3
# In a shorter stretch, memory has not finished warming up.
SHORTEST_JUDGED_S = 10
ALLOWED_GROWTH_MB = 4.0


class Program:
    def __init__(self, stack: ExitStack, folder: Path, name: str, command: list[str]) -> None:
        self.name, self.output = name, folder / f"{name}.jsonl"
        with self.output.open("w") as output, (folder / "errors").open("a") as errors:
            self.process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors)
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        self.stretches: list[list[tuple[float, float]]] = [[]]

    def records(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]

    def address(self) -> str:
        while not self.records():
            if self.process.poll() is not None:
                sys.exit(self.output.with_name("errors").read_text())
            time.sleep(0.01)
        return str(self.records()[0]["addresses"][0])

    def note_memory(self) -> None:
        found = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        if found:
            self.stretches[-1].append((time.monotonic(), int(found[1]) / 1024))

    def begin_stretch(self) -> None:
        """An outage raises the allocator's high-water mark, so growth is judged between them."""
        self.stretches.append([])

    def memory_mb(self) -> list[list[float]]:
        """For each stretch, the medians of its second and of its last quarter."""
        medians = []
        for samples in self.stretches:
            if len(samples) >= 4 and samples[-1][0] - samples[0][0] >= SHORTEST_JUDGED_S:
                sizes, quarter = [size for _, size in samples], len(samples) // 4
                parts = [sizes[quarter : 2 * quarter], sizes[-quarter:]]
                medians.append([round(statistics.median(part), 1) for part in parts])
        return medians


def check_and_delete(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        is_whole = archive.testzip() is None and "rewards.npy" in archive.namelist()
    path.unlink()
    return is_whole


def take_trajectories(folder: Path, is_over: threading.Event) -> tuple[Counter[str], int]:
    """Returns how often each name appeared, and how many files were damaged."""
    taken: Counter[str] = Counter()
    checks: list[Future[bool]] = []
    is_last_round = False
    (folder / "taken").mkdir()
    # Deleting a synced file can take longer than storing it.
    with ThreadPoolExecutor(4) as checkers:
        while not is_last_round:
            is_last_round = is_over.wait(ROUND_S)
            for path in list(folder.glob("trajectories/*.npz")):
                moved = path.replace(folder / "taken" / str(len(checks)))
                checks.append(checkers.submit(check_and_delete, moved))
                taken[path.stem] += 1
    return taken, sum(not check.result() for check in checks)


def write_model(folder: Path, number: int) -> None:
    doc_string = b"\x32\x08%08d" % number
    (folder / "policy.onnx").write_bytes(MODEL.read_bytes() + doc_string)


def soak(options: argparse.Namespace, stack: ExitStack) -> dict[str, Any]:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    program = str(options.program.resolve())

    def start_trainer(number: int, address: str) -> Program:
        command = [program, "trainer", "--listen", address, f"--max-clients={4 * options.agents}"]
        return Program(stack, folder, f"trainer_{number}", command)

    write_model(folder, 0)
    trainers = [start_trainer(1, f"{options.transport}://127.0.0.1:0")]
    address = trainers[0].address()
    crew = [f"--trainer={address}", f"--n-envs={options.agents}", f"--duration={options.seconds}"]
    agents = Program(stack, folder, "agents", [program, "agent", *crew, *PLAYING])
    # Apart, because a slow disk must not hold up the kill.
    is_over = threading.Event()
    taking = stack.enter_context(ThreadPoolExecutor(1)).submit(take_trajectories, folder, is_over)
    stack.callback(is_over.set)
    while agents.process.poll() is None and not agents.output.stat().st_size:
        time.sleep(ROUND_S)
    began, rounds = time.monotonic(), 0
    while agents.process.poll() is None:
        next_kill = options.seconds * len(trainers) / (options.kills + 1)
        if len(trainers) <= options.kills and time.monotonic() - began > next_kill:
            trainers[-1].process.kill()
            trainers[-1].process.wait()
            agents.begin_stretch()
            time.sleep(OUTAGE_S)
            trainers.append(start_trainer(len(trainers) + 1, address))
            trainers[-1].address()
        agents.note_memory()
        trainers[-1].note_memory()
        rounds += 1
        if rounds % ROUNDS_FOR_EACH_MODEL == 0:
            write_model(folder, rounds)
        time.sleep(ROUND_S)
    trainers[-1].process.terminate()
    trainers[-1].process.wait()
    is_over.set()
    taken, damaged = taking.result()
    if agents.process.returncode != 0:
        sys.exit((folder / "errors").read_text()[-4000:])

    accounts = [record for record in agents.records() if record.get("what") == "agent"]
    acknowledged = {
        f"{account['agent']}-{sequence:010}"
        for account in accounts
        for sequence in range(account["counts"]["acknowledged"])
    }
    events = [record for trainer in trainers for record in trainer.records()]
    versions = [event["model_version"] for event in events if event.get("what") == "published"]
    return {
        "transport": options.transport,
        "agents": len(accounts),
        "kills": len(trainers) - 1,
        "acknowledged": len(acknowledged),
        "lost": len(acknowledged - taken.keys()),
        "stored_twice": taken.total() - len(taken),
        "damaged": damaged,
        "never_acknowledged": len(taken.keys() - acknowledged),
        "resent_after_last_kill": events[-1]["counts"]["resent"],
        "models": len(versions),
        "versions_rise": versions == sorted(set(versions)),
        "fewest_swaps": min(account["counts"]["swaps"] for account in accounts),
        "resident_mb": {each.name: each.memory_mb() for each in [agents, *trainers]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="rldb-net")
    parser.add_argument("transport", choices=["grpc", "zmq"])
    parser.add_argument("--agents", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--kills", type=int, default=1)
    options = parser.parse_args()
    with ExitStack() as stack:
        figures = soak(options, stack)
    print(json.dumps(figures))
    must_be_zero = ["lost", "stored_twice", "damaged", "never_acknowledged"]
    faults = [name for name in must_be_zero if figures[name]]
    faults += [name for name in ["kills", "acknowledged", "versions_rise"] if not figures[name]]
    for name, stretches in figures["resident_mb"].items():
        if any(late - early > ALLOWED_GROWTH_MB for early, late in stretches):
            faults.append(f"the memory of {name}")
    if faults:
        sys.exit(f"the soak failed on: {', '.join(faults)}")


if __name__ == "__main__":
    main()
