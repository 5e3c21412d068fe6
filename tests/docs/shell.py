"""One bash in a scratch folder, on a network that has nothing but its own loopback."""

import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import Self

from lists import STAND_INS
from manual import BUILD, PROGRAMS, ROOT, calls_in, words_of

PATIENCE_S = 300
# What `ip link set lo up` does: the request SIOCSIFFLAGS, with the flag IFF_UP.
RAISE_LOOPBACK = (
    "import fcntl, socket, struct; "
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
)
PRELUDE = shlex.join([sys.executable, "-IS", "-c", RAISE_LOOPBACK])
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", f'{PRELUDE} && exec "$0"']
ON_TERMINAL = [sys.executable, "-IS", str(ROOT / "tests/fixtures/on_terminal.py")]
WRITES = {">", ">>", "-o", "--output", "--output-model", "--save", "--watch"}
SERVERS = (["rldb-net", "serve"], ["rldb-net", "trainer"])
# A job's status if it is still running, or if a page ended it with SIGINT or SIGTERM.
FINE_ENDINGS = (0, 130, 143)


@cache
def succeeds(line: str) -> bool:
    return subprocess.run(["bash", "-c", line], capture_output=True, check=False).returncode == 0


def can_isolate() -> bool:
    return succeeds(shlex.join([*ISOLATED, "true"]))


def names_read(statement: str) -> set[str]:
    words = words_of(statement)
    read = {word for last, word in zip(["", *words], words, strict=False) if last not in WRITES}
    if "zoo" in read:
        read.add("rl-trained-agents")
    values = [word.rpartition("=")[2] for word in read if word.partition("=")[0] not in WRITES]
    # A log's name may be followed by the columns to choose.
    return {value.partition(":")[0] for value in values}


class Shell:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.folder, self.count = scratch, scratch / "user", 0
        self.jobs: list[tuple[str, Path]] = []
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        (scratch / "bin").mkdir()
        for name in PROGRAMS:
            words = [sys.executable, "-IS", Path(__file__).with_name("untimed.py"), BUILD / name]
            wrapper = scratch / "bin" / name
            wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
            wrapper.chmod(0o755)
        variables = {
            "PATH": f"{scratch / 'bin'}:{os.environ['PATH']}",
            "HOME": str(scratch),
            "REPOSITORY": str(ROOT),
            "RLDB_TEST_BUILD": str(BUILD),
            "HF_HUB_OFFLINE": "1",
        }
        self.bash = subprocess.Popen(
            [*(ISOLATED if can_isolate() else []), "bash"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=self.folder,
            env=os.environ | variables,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.communicate()

    def status_of(self, code: str) -> tuple[int, Path]:
        self.count += 1
        script, log = self.scratch / f"{self.count}.sh", self.scratch / f"{self.count}.log"
        script.write_text(f"{code}\n")
        how = "bash -o pipefail" if code.startswith("#!") else "set -o pipefail; source"
        quoted = [shlex.quote(str(path)) for path in (script, log)]
        self.bash.stdin.write(f"{how} {quoted[0]} </dev/null &>{quoted[1]}; echo $?\n".encode())
        assert select.select([self.bash.stdout], [], [], PATIENCE_S)[0], f"this hangs: {code}"
        status = self.bash.stdout.readline()
        assert status, f"this ended the shell: {code}\n{log.read_text(errors='replace')[-600:]}"
        return int(status), log

    def supply_stand_ins(self, statement: str) -> None:
        read = names_read(statement)
        for name, recipe in STAND_INS.items():
            if any(f"{word}/".startswith(f"{name}/") for word in read):
                status, log = self.status_of(f"[[ -e {name} ]] || {{ {recipe.format(name)}; }}")
                assert status == 0, f"the stand-in for {name} failed: {log.read_text()}"

    def start(self, statement: str, is_server: bool) -> str | None:
        """A server that a page leaves in the foreground would have a terminal of its own."""
        code = shlex.join(words_of(statement)) + " &" if "&" not in statement else statement
        _, log = self.status_of(f"{code}\nstarted[{len(self.jobs)}]=$!")
        self.jobs.append((statement, log))
        deadline = time.monotonic() + PATIENCE_S
        while is_server and '"listening"' not in log.read_text():
            if self.status_of("kill -0 $!")[0] or time.monotonic() > deadline:
                return fault(self.jobs.pop()[0], "never listens", log)
            time.sleep(0.05)
        return None

    def run(self, statement: str) -> str | None:
        """What went wrong, if anything did."""
        self.supply_stand_ins(statement)
        is_server = [call[:2] in SERVERS for call in calls_in(statement)] == [True]
        if is_server or words_of(statement)[-1] == "&":
            return self.start(statement, is_server)
        comment = statement.splitlines()[-1].partition(" # ")[2]
        stated = re.search(r"\bexits (?:with )?(\d+)", comment)
        on_a_terminal = shlex.join([*ON_TERMINAL, statement])
        status, log = self.status_of(on_a_terminal if "terminal" in comment else statement)
        is_right = status == (int(stated[1]) if stated else 0)
        return None if is_right else fault(statement, f"exits with {status}", log)

    def faults_of_jobs(self) -> list[str]:
        faults = []
        for at, (statement, log) in enumerate(self.jobs):
            status, _ = self.status_of(f"kill -0 ${{started[{at}]}} || wait ${{started[{at}]}}")
            if status not in FINE_ENDINGS:
                faults.append(fault(statement, f"exits with {status}", log))
        return faults


def fault(statement: str, what: str, log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    said = [f"    {line[:300]}" for line in lines if not line.startswith("{")]
    return "\n".join([f"`{statement}` {what}", *said[-8:]])
