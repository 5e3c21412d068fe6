"""The flags, scripts and links that the docs name exist, and the docs name the flags that exist."""

import re
from urllib.parse import unquote

import pytest
from lists import LEFT_TO_THE_HELP, OTHER_FLAGS, SCRIPTS
from manual import COMMANDS, FLAG, PAGES, ROOT, flags_of, help_of, prose_of, text_of

LINK = re.compile(r"\]\((?!\w+:)([^)\s]+)\)")


def anchors_of(page: str) -> set[str]:
    """As GitHub makes them."""
    anchors: set[str] = set()
    for heading in re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE):
        slug = re.sub(r"\]\(.*?\)|[^\w -]", "", heading.lower()).replace(" ", "-")
        names = [slug, *(f"{slug}-{number}" for number in range(1, len(anchors) + 1))]
        anchors.add(next(name for name in names if name not in anchors))
    return anchors


def test_each_flag_in_the_text_is_in_some_help() -> None:
    ours = {flag for command in COMMANDS for flag in flags_of(command)}
    ours |= {flag for script in SCRIPTS for flag in FLAG.findall(help_of(script))}
    unknown = {(page, flag) for page in PAGES for flag in set(FLAG.findall(prose_of(page))) - ours}
    listed = {(page, flag) for page, flags in OTHER_FLAGS.items() for flag in flags.split()}
    assert unknown <= listed, f"no --help has these: {sorted(unknown - listed)}"
    assert listed <= unknown, f"take these out of OTHER_FLAGS: {sorted(listed - unknown)}"


@pytest.mark.parametrize("page", PAGES)
def test_a_command_in_the_text_has_the_flags_that_it_is_shown_with(page: str) -> None:
    for span in re.findall(r"`([^`]+)`", prose_of(page)):
        for words in map(str.split, span.split("|")):
            if (command := " ".join(words[:2])) in COMMANDS:
                unknown = set(FLAG.findall(" ".join(words))) - flags_of(command)
                assert not unknown, f"`{span}`: {command} has no {sorted(unknown)}"


def test_each_flag_in_a_help_is_in_the_docs_or_left_to_the_help() -> None:
    named = {flag for page in PAGES for flag in FLAG.findall(text_of(page))}
    unnamed = {flag for command in COMMANDS for flag in flags_of(command)} - named
    missing, stale = sorted(unnamed - LEFT_TO_THE_HELP), sorted(LEFT_TO_THE_HELP - unnamed)
    assert not missing, f"no page names these: {missing}"
    assert not stale, f"take these out of LEFT_TO_THE_HELP: {stale}"


@pytest.mark.parametrize("page", PAGES)
def test_each_relative_link_and_script_exists(page: str) -> None:
    scripts = re.findall(r"(?<![\w/])(?:scripts|cross)/[\w./-]*\w", text_of(page))
    broken = [script for script in scripts if not (ROOT / script).exists()]
    for link in LINK.findall(prose_of(page)):
        path, _, anchor = unquote(link).partition("#")
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors_of(str(target))):
            broken.append(link)
    assert not broken, f"{page} points to what is not there: {broken}"
