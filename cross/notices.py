"""Prints a package's THIRD-PARTY-NOTICES, from the licence files of the crates that it links."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# Where Debian, Fedora and Arch keep it.
LGPL_FILES = [
    "/usr/share/common-licenses/LGPL-2.1",
    "/usr/share/licenses/glibc/COPYING.LIB",
    "/usr/share/licenses/spdx/LGPL-2.1-or-later.txt",
]
# What a crate holds under another licence than the one that it declares.
REMARKS = {
    "noto-sans-mono-bitmap": "Its glyphs are drawn from Noto Sans Mono, by the Noto Project "
    "Authors, under the SIL Open Font License 1.1.",
    "plotly": "Holds plotly.js, copyright Plotly, Inc., under the MIT License, and MathJax, "
    "copyright The MathJax Consortium, under the Apache License 2.0.",
}
# Licences that lie deeper in a crate than its top folder.
INNER_LICENCES = {"dejavu": "assets/dejavu-fonts-ttf-2.37/LICENSE"}

INTRODUCTION = """\
The programs, libraries and plugins in this package contain Rust's standard library (MIT OR
Apache-2.0) and the crates below. Their licence texts follow the list. The Apache License 2.0 is
rldb's own as well, and is in the file LICENSE. Where the package has MuJoCo's library, its licence
and its own notices are beside it in lib/rldb."""

GLIBC = """\
This program is statically linked with the GNU C Library (glibc) {version}, copyright the Free
Software Foundation and others, under the GNU Lesser General Public License 2.1 or later, which
follows. You may change glibc, link rldb with your version, and reverse engineer the program to
debug that. Building rldb's source with cross/package.sh links it with the glibc of your gcc.
glibc's source is at https://sourceware.org/glibc/, and the distribution that this package was built
on has its patches. Whoever passes the program on must also make available the source of that glibc,
and rldb's source or object files, as section 6 says."""


def output(*command: str, stdin: str = "") -> str:
    done = subprocess.run(
        command, cwd=REPOSITORY, input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=False
    )
    if done.returncode:
        sys.exit(f"error: {command[0]} failed, so there are no third-party notices")
    return done.stdout


def linked_crates(arch: str, selection: list[str]) -> list[dict[str, Any]]:
    """Macros and build scripts run on the workstation, and are not in the package."""
    target = f"{arch}-unknown-linux-gnu"
    edges = ["--edges", "normal,no-proc-macro", "--prefix", "none"]
    tree = output("cargo", "tree", "--locked", "--target", target, *edges, *selection)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    everything = ["--all-features", "--filter-platform", target]
    known = json.loads(
        output("cargo", "metadata", "--locked", *everything, "--format-version", "1")
    )
    crates = [
        crate
        for crate in known["packages"]
        if (crate["name"], "v" + crate["version"]) in linked
        and crate["id"] not in known["workspace_members"]
    ]
    return sorted(crates, key=lambda crate: (crate["name"], crate["version"]))


def licence_texts(crate: dict[str, Any]) -> list[str]:
    folder = Path(crate["manifest_path"]).parent
    files = {path for path in folder.iterdir() if LICENCE_FILE.search(path.name)}
    if crate["name"] in INNER_LICENCES:
        files.add(folder / INNER_LICENCES[crate["name"]])
    if crate["license_file"]:
        files.add(folder / crate["license_file"])
    files = {file for path in files for file in (path, *path.rglob("*")) if file.is_file()}
    if not files and not crate["license"]:
        sys.exit(f"error: the crate {crate['name']} states no licence; do without it")
    if not files:
        authors = ", ".join(author.split(" <")[0] for author in crate["authors"]) or "its authors"
        return [f"It comes with no licence file. It is by {authors}, under {crate['license']}."]
    own = [file for file in sorted(files) if "apache" not in file.name.lower()]
    return [file.read_text("utf-8", "replace").strip("\n") for file in own]


def glibc_notice(gcc: str) -> list[str]:
    source = "#include <features.h>\n__GLIBC__ __GLIBC_MINOR__\n"
    version = ".".join(output(gcc, "-E", "-P", "-", stdin=source).split()[-2:])
    for path in map(Path, LGPL_FILES):
        if path.is_file():
            return ["== glibc", GLIBC.format(version=version), path.read_text("utf-8").rstrip()]
    sys.exit(f"error: the LGPL's text is not in {LGPL_FILES[0]}; put it there, or add --no-static")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="The other arguments select crates as for cargo build. "
        "Example: notices.py --arch aarch64 --package rldb",
    )
    parser.add_argument("--arch", required=True)
    parser.add_argument("--static-with", metavar="GCC", help="the gcc whose glibc is linked in")
    options, selection = parser.parse_known_args()
    listed = []
    # Crates whose texts differ only in spacing share one.
    texts: dict[str, tuple[str, list[str]]] = {}
    for crate in linked_crates(options.arch, selection):
        name = f"{crate['name']} {crate['version']}"
        listed.append(f"{name}: {crate['license'] or 'see its text'}")
        for text in filter(None, [*licence_texts(crate), REMARKS.get(crate["name"])]):
            texts.setdefault(" ".join(text.split()), (text, []))[1].append(name)
    parts = [INTRODUCTION, "\n".join(listed)]
    for text, names in texts.values():
        parts += ["== " + ", ".join(dict.fromkeys(names)), text]
    if options.static_with:
        parts += glibc_notice(options.static_with)
    sys.stdout.buffer.write(("\n\n".join(parts) + "\n").encode())


if __name__ == "__main__":
    main()
