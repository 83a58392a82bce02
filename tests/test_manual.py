"""The manual names all that a person can meet, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from ctxladder_core.base import errors
from ctxladder_core.protocols.authorization import EXPLANATIONS
from ctxladder_core.status.standing import Verdict
from ctxladder_tui.cli.arguments import COMMANDS
from tests.support.commands import spawn

ROOT = Path(__file__).parents[1]
SHARE_FLAGS = ("", "go", "export", "report", "recall", "reveal")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def text_of(path):
    return Path(ROOT, path).read_text("utf-8")


def test_troubleshooting_has_every_code_and_verdict_and_no_other_code():
    codes = {
        *re.findall(r'"([A-Z_]+)"', text_of(errors.__file__)),
        *EXPLANATIONS,
        "MISSING_DEPENDENCY",
        "DEPENDENCY_CYCLE",
    }
    page = text_of("docs/troubleshooting.md")
    assert {*re.findall(r"`([A-Z_]{5,})`", page)} == codes
    assert [verdict for verdict in Verdict if f"`{verdict}`" not in page] == []


@pytest.mark.slow
@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_page_of_commands_has_each_with_all_its_flags(command):
    flags = re.findall(r"^  (?:-\w(?: \w+)?, )?(--[\w-]+)", spawn(*command.split(), "--help").out, re.MULTILINE)
    rows, _, shared = text_of("docs/commands.md").partition("\n\n`recall` and")
    (row,) = (each for each in rows.splitlines() if re.match(rf"\|[^|]*`{command or 'ctxladder'}[ `]", each))
    own = f"--json --help {row} {shared if command in SHARE_FLAGS else ''}"
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", own)] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{name}#{anchor}"
