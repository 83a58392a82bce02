"""The triage table, as lines of plain text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import clip
from ctxladder_tui import phrases, row_phrases
from ctxladder_tui.cli.printed.layout import bar

if TYPE_CHECKING:
    from ctxladder_core.facade.triage import Row

_HEADINGS = ("ID", "VERDICT", "AGENT", "AGE", "WINDOW", "PER TURN", "TURNS LEFT", "QUOTA", "PROJECT", "TITLE")
_SHORTEST_ID = 13


def table(shown: Sequence[Row], every: Sequence[Row], now: datetime) -> Iterator[str]:
    if not shown:
        yield "No session passes the filters."
        return
    ids = _short_ids(row.session.id for row in every)
    cells = [(ids[row.session.id], *_cells(row, now)) for row in shown]
    layout = "  ".join(f"{{:<{max(map(len, column))}}}" for column in zip(_HEADINGS, *cells, strict=True)).format
    yield layout(*_HEADINGS)
    for row, line in zip(shown, cells, strict=True):
        yield layout(*line)
        if row.error or ((row.diagnosis or row.longer_branch) and not row.successor):
            yield f"  {row.advice}"
    yield f"~ estimated   {phrases.PROVISIONAL if any(row.provisional for row in shown) else ''}"


def _cells(row: Row, now: datetime) -> tuple[str, ...]:
    return (
        row.verdict,
        row.session.provider,
        phrases.age(row.session.last_active, now),
        f"{bar(row.pressure.utilization_ratio, 10)} {row_phrases.fullness(row)}" if row.pressure else "",
        row_phrases.growth(row),
        row_phrases.turns_left(row),
        row_phrases.quota(row, now),
        clip(phrases.project(row.session), 16),
        clip(row_phrases.title(row), 60),
    )


def _short_ids(ids: Iterable[str]) -> dict[str, str]:
    """For each id, a prefix that no other one has, in any case of letters, so that it can be given as `SESSION`."""
    lengths = dict.fromkeys(ids, _SHORTEST_ID)
    for pair in pairwise(sorted(lengths, key=str.lower)):
        shared = len(commonprefix([each.lower() for each in pair]))  # noqa: RUF071  (these are no paths)
        lengths |= {each: max(lengths[each], shared + 1) for each in pair}
    return {whole: whole[:length] for whole, length in lengths.items()}


def no_sessions(folders: Iterable[Path]) -> Iterator[str]:
    yield "No sessions found. Looked in:"
    yield from (f"  {folder}" for folder in folders)
    yield "`ctxladder demo` shows what the tool does."
