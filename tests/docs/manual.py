"""What the docs and each --help say: their commands, flags and links."""

import os
import re
import shlex
import subprocess
import textwrap
from collections.abc import Iterator
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["RLDB_TEST_BUILD"]).resolve()
PROGRAMS = ("rldb", "rldb-report", "rldb-net")
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9_-]*")


def text_of(page: str) -> str:
    return (ROOT / page).read_text()


def prose_of(page: str) -> str:
    return re.sub(r"<!--.*?-->", "", FENCED.sub("", text_of(page)))


@cache
def help_of(command: str) -> str:
    """Of a program, one of its commands, or a script of the repository."""
    name, *words = command.split()
    program = [BUILD / name] if name in PROGRAMS else [ROOT / name]
    python = ["python3", "-B"] if name.endswith(".py") else []
    return subprocess.check_output([*python, *program, *words, "--help"], text=True, timeout=120)


def section(command: str, heading: str) -> str:
    found = re.search(rf"^{heading}:\n((?: .*\n)+)", help_of(command), re.MULTILINE)
    return textwrap.dedent(found[1]) if found else ""


def flags_of(command: str) -> set[str]:
    """Those that a program's help lists, and not those that it only mentions."""
    return set(
        re.findall(r"^ {0,2}(?:-\w, )?(--[\w-]+)", section(command, "Options"), re.MULTILINE)
    )


def all_commands() -> Iterator[str]:
    for program in PROGRAMS:
        names = re.findall(r"^([a-z][\w-]*)", section(program, "Commands"), re.MULTILINE)
        names += re.findall(rf"^ +{program} ([a-z][\w-]*)", section(program, "Notes"), re.MULTILINE)
        assert names, f"{program} --help lists no commands"
        yield from [program, *(f"{program} {name}" for name in dict.fromkeys(names))]


COMMANDS = list(all_commands())
SOURCES = [*PAGES, *(f"{command} --help" for command in COMMANDS)]


def statements(block: str) -> Iterator[str]:
    """Whole commands, by bash's own judgement. A block that begins with #! is one script."""
    if block.startswith("#!"):
        yield block
        return
    pending = ""
    for line in block.splitlines(keepends=True):
        pending += line
        if not pending.strip() or pending.lstrip().startswith("#"):
            pending = ""
        elif not line.endswith("\\\n"):
            syntax = subprocess.run(
                ["bash", "-n"], input=pending, text=True, capture_output=True, check=False
            )
            if not syntax.stderr:
                yield pending.strip()
                pending = ""
    assert not pending, f"bash cannot read this:\n{pending}"


@cache
def shown_by(source: str) -> list[str]:
    """The commands of a page's sh blocks, or of the examples in a --help."""
    if source in PAGES:
        blocks = [code for language, code in FENCED.findall(text_of(source)) if language == "sh"]
    else:
        blocks = [section(source.removesuffix(" --help"), "Examples")]
    return [statement for block in blocks for statement in statements(textwrap.dedent(block))]


def words_of(statement: str) -> list[str]:
    """Operators are words too, and so is the end of a line."""
    text = re.sub(r"(?m)(^|\s)#.*", "", statement).replace("\\\n", " ").replace("\n", " ; ")
    lexer = shlex.shlex(re.sub(r"\s\d>", " >", text), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    return list(lexer)


def calls_in(statement: str) -> list[list[str]]:
    """Each command line of our programs, also as `parallel` and `deploy.sh` are given one."""
    calls: list[list[str]] = []
    command: list[str] = []
    is_ours = False
    for word in words_of(statement):
        if re.fullmatch(r"[|&;<>()]+|:{3,4}", word):
            command, is_ours = [], False
        elif is_ours:
            calls[-1].append(word)
        elif Path(word).name in PROGRAMS and command[:1] in ([], ["parallel"], ["ssh"], ["sudo"]):
            calls.append([Path(word).name])
            is_ours = True
        elif word == "--" and any(earlier.endswith("deploy.sh") for earlier in command):
            calls.append(["rldb"])
            is_ours = True
        elif not re.fullmatch(r"if|then|else|do|while|exec|time|!|\{|\w+=.*", word):
            command.append(word)
    return calls
