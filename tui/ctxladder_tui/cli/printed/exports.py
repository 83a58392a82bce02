"""What an export prints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ctxladder_tui.cli.printed.layout import HEADING, section
from ctxladder_tui.cli.printed.reports import context_lines, finding_lines, resuming_lines

if TYPE_CHECKING:
    from ctxladder_core.facade.exporting import Exported


def exported(result: Exported, stored: bool) -> Iterator[str]:
    yield from context_lines(result.context)
    if result.left_behind_ref:
        yield from section("", [f"To read what is left out: ctxladder recall {result.left_behind_ref}"])
    yield from resuming_lines(result.context)
    if not stored:
        yield from section("Store", ["Nothing was stored: what was removed is only in the source."])
    yield from finding_lines(result.findings)
    yield f"{'Wrote':<{HEADING}}{result.path}"
    yield from resume(result)


def resume(result: Exported) -> list[str]:
    if not result.resume_command:
        return ["", "Give this file to any model, as an attachment or as its first prompt."]
    return ["", "Resume it with:", f"  {result.resume_command}"]
