"""The triage table, as lines of plain text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import clip
from ctxladder_tui import phrases
from ctxladder_tui.cli.printed.layout import bar

if TYPE_CHECKING:
    from ctxladder_core.facade.triage import Row


def table(rows: Sequence[Row], now: datetime) -> Iterator[str]:
    if not rows:
        yield "No session passes the filters."
        return
    layout = "{:<13} {:<7} {:>4} {:<17} {:<13} {:<15} {:<16} {}".format
    yield layout("ID", "CLIENT", "AGE", "PRESSURE", "QUOTA UNTIL", "VERDICT", "PROJECT", "TITLE")
    for row in rows:
        session, pressure = row.session, row.pressure
        full = f"{bar(pressure.utilization_ratio, 10)} {phrases.percent(pressure):>5}" if pressure else ""
        yield layout(
            session.id[:13],
            session.provider,
            phrases.age(session.last_active, now),
            full + "?" * row.provisional,
            phrases.until(row.quota, now) if row.quota else "",
            row.condition,
            clip(phrases.project(session), 16),
            row.error or "↳ " * bool(session.exported_from) + clip(phrases.title(session), 60),
        )
    yield f"~ estimated   {phrases.PROVISIONAL}"


def no_sessions(folders: Iterable[Path]) -> Iterator[str]:
    yield "No sessions found. Looked in:"
    yield from (f"  {folder}" for folder in folders)
    yield "`ctxladder demo` shows what the tool does."
