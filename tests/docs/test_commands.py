"""Runs every `sh` block of README.md and docs/*.md, and the examples of every --help.

A page's blocks run in order, in one shell and one scratch folder that has examples/. When you write
a new block:

- If it reads a file that the page has not made, use a name from STAND_INS in lists.py, or add one.
- Each command must exit with 0, or say otherwise in a comment, as in `# exits with 1`. One
  whose comment has the word "terminal" gets one.
- If a command cannot run here, put a piece of it in NOT_RUN in lists.py, with the reason. It is
  then reported as skipped, and must still parse. An entry that matches nothing fails.
- If it needs a program that the README does not ask for, put that in EXTRA_PROGRAMS in lists.py.
  Where the program is missing, the rest of the page runs, and the command is reported as skipped.
- Begin a script that sets -e or calls exit with #!, and it runs as one command.

The programs are the real ones, but untimed.py cuts each wait to a second unless RLDB_TEST_PATIENT is
set, and lifts the limits on timing of `tune` and `check`. Each page has a network of its own, with
only loopback. Where the system allows no such namespace, pages that use an address are skipped.
"""

import re
import subprocess
from pathlib import Path

import pytest
from lists import EXTRA_PROGRAMS, NOT_RUN
from manual import BUILD, COMMANDS, FLAG, SOURCES, calls_in, flags_of, shown_by, words_of
from shell import Shell, can_isolate, succeeds

# A namespace hides other hosts, but not the user's own installation or build.
NEVER_RUN = re.compile(
    r"(.*/)?(apt|apt-get|cargo|curl|docker|git|install|pip|rustup|scp|ssh|sudo|systemctl|wget)"
    r"|(\./)?(cross|scripts)/.*|--sshlogin.*|\w+://(?!localhost\b|127\.0\.0\.1\b|:).+"
)
# Only the shell or the reader knows what these are.
UNKNOWN = re.compile(r"[$\[{]|^[A-Z]+(\.\.\.)?$")
STOP = "--stop-parsing-here"
ENTRIES = [(source, piece) for source, pieces in NOT_RUN.items() for piece in pieces]


def to_run(source: str) -> list[str]:
    pieces = NOT_RUN.get(source, {})
    return [line for line in shown_by(source) if not any(piece in line for piece in pieces)]


def extras_of(statement: str) -> list[tuple[str, str]]:
    return [EXTRA_PROGRAMS[word] for word in words_of(statement) if word in EXTRA_PROGRAMS]


def missing_for(statement: str) -> str:
    missing = (name for name, test in extras_of(statement) if not succeeds(test))
    return " and ".join(dict.fromkeys(missing))


def marked(source: str) -> object:
    """CI runs these again, once it has the extra programs."""
    needs_extras = any(map(extras_of, to_run(source)))
    return pytest.param(source, marks=[pytest.mark.extra_programs] if needs_extras else [])


def check_parses(call: list[str]) -> None:
    command = " ".join(call[:2]) if " ".join(call[:2]) in COMMANDS else call[0]
    flags = {found[0] for word in call if (found := FLAG.match(word))}
    assert flags <= flags_of(command), f"{command} has no {sorted(flags - flags_of(command))}"
    known = [word for word in call[1:] if word not in ("--", "-h", "--help", "help")]
    if any(map(UNKNOWN.search, known)):
        known = [word for word in known[:1] if word[0].islower()]
    # The parser stops at its first error, which must be this flag, so nothing runs. It comes twice,
    # in case the last flag takes it for a value.
    words = [BUILD / call[0], *known, STOP, STOP]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)
    is_parsed = f"Unrecognized argument: {STOP}" in done.stderr
    assert is_parsed, f"`{' '.join(call)}` does not parse: {done.stderr}"


@pytest.mark.parametrize("source", [marked(source) for source in SOURCES])
def test_each_command_parses_and_exits_as_shown(source: str, tmp_path: Path) -> None:
    for statement in shown_by(source):
        for call in calls_in(statement):
            check_parses(call)
    statements = to_run(source)
    unlisted = [line for line in statements if any(map(NEVER_RUN.fullmatch, words_of(line)))]
    assert not unlisted, f"these reach outside the scratch folder; put them in NOT_RUN: {unlisted}"
    if not can_isolate() and any("://" in line or "rldb-net" in line for line in statements):
        pytest.skip(f"{source}: its ports need a network namespace, from unshare")
    runnable = [line for line in statements if not missing_for(line)]
    with Shell(tmp_path) as shell:
        faults = [*filter(None, map(shell.run, runnable)), *shell.faults_of_jobs()]
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
    if left := [f"`{line}` needs {missing_for(line)}" for line in statements if missing_for(line)]:
        pytest.skip(f"{source}: {', '.join(left)}; its other commands passed")


@pytest.mark.parametrize(("source", "piece"), ENTRIES)
def test_a_command_that_is_listed_as_not_run_is_still_shown(source: str, piece: str) -> None:
    assert source in SOURCES, f"{source} is gone; take it out of NOT_RUN"
    matching = [line.splitlines()[0] for line in shown_by(source) if piece in line]
    assert matching, f"{source} shows no `{piece}`; take it out of NOT_RUN"
    commands = ", ".join(f"`{line.split(' #')[0].strip()}`" for line in matching)
    pytest.skip(f"{source}: {commands}: {NOT_RUN[source][piece]}")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_of_its_command(command: str) -> None:
    calls = [call for line in shown_by(f"{command} --help") for call in calls_in(line)]
    words = command.split()
    assert any(call[: len(words)] == words for call in calls), f"{command} --help has no example"
