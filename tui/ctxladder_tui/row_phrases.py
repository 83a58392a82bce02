"""The words for a row of triage, shared by the screen and by `list`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import rounded
from ctxladder_tui import phrases

if TYPE_CHECKING:
    from ctxladder_core.facade.triage import Row

_MANY_TURNS = 99


def fullness(row: Row) -> str:
    return f"{phrases.percent(row.pressure):>5}{'?' if row.provisional else ' '}" if row.pressure else ""


def growth(row: Row) -> str:
    return f"+{rounded(row.growth.tokens_per_turn)}" if row.growth else ""


def turns_left(row: Row) -> str:
    if row.growth is None:
        return ""
    return f"~{row.growth.turns_left}" if row.growth.turns_left <= _MANY_TURNS else f">{_MANY_TURNS}"


def quota(row: Row, now: datetime) -> str:
    """When it comes back, if it is out; or else how much of the fullest period is used."""
    if row.quota and row.quota.exhausted:
        return f"to {phrases.until(row.quota, now)}" if row.quota.resets_at else "out"
    return f"{row.quota.fullest.used_percent:.0f}%" if row.quota and row.quota.fullest else ""


def title(row: Row) -> str:
    return f"↳ {phrases.title(row.session)}" if row.session.exported_from else phrases.title(row.session)


def as_of(moment: datetime, now: datetime) -> str:
    return f"as of {phrases.ago(moment, now)}"
