"""How triage draws its rows, and the quotas above them."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from textual.content import Content

from ctxladder_core.facade.triage import Alarm, Row, WindowUse, quota_alarm, quota_known_at
from ctxladder_tui import phrases, row_phrases
from ctxladder_tui.integrations.wording import period
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, bar, cell, line, spread
from ctxladder_tui.widgets.table import Column

_COLOURS = {Alarm.NONE: GOOD, Alarm.COMING: WARN, Alarm.TROUBLE: WARN, Alarm.STUCK: BAD}
_MEDIUM, _WIDE = 92, 125


def colour_of(row: Row) -> str:
    return MUTED if row.successor else _COLOURS[row.alarm]


def columns(rows: Sequence[Row], now: datetime) -> list[Column[Row]]:
    agents = max(map(len, {"AGENT", *(row.session.provider for row in rows)}))
    verdicts = max(map(len, {"VERDICT", *(row.verdict for row in rows)}))
    quotas = max(map(len, {"QUOTA", *(row_phrases.quota(row, now) for row in rows)}))
    return [
        Column("VERDICT", lambda row: (row.verdict, colour_of(row)), verdicts),
        Column("SESSION", lambda row: (row_phrases.title(row), MUTED if row.successor else "")),
        Column("PROJECT", lambda row: phrases.project(row.session), 16, shown_from=_MEDIUM),
        Column("AGENT", lambda row: (row.session.provider, MUTED), agents),
        Column("AGE", lambda row: (phrases.age(row.session.last_active, now), MUTED), 4, right=True),
        Column("WINDOW", partial(_window, cells=5), 11, shown_below=_WIDE),
        Column("WINDOW", partial(_window, cells=20), 26, shown_from=_WIDE),
        Column("PER TURN", lambda row: (row_phrases.growth(row), MUTED), 8, right=True, shown_from=_WIDE),
        Column("LEFT", row_phrases.turns_left, 4, right=True, shown_below=_WIDE),
        Column("TURNS LEFT", row_phrases.turns_left, 10, right=True, shown_from=_WIDE),
        Column("QUOTA", lambda row: (row_phrases.quota(row, now), _quota_colour(row)), quotas, right=True),
    ]


def _window(row: Row, cells: int) -> Part:
    if not (row.pressure and row.gate):
        return ""
    colour = MUTED if row.successor else WARN if row.gate.compact_required else MAIN
    return line(bar(row.pressure.utilization_ratio, cells, colour), row_phrases.fullness(row))


def _quota_colour(row: Row) -> str:
    return _COLOURS[quota_alarm(row.quota)] if row.quota else MUTED


def quota_line(row: Row, now: datetime, width: int) -> Content:
    """One agent's quota, as its latest session knows it."""
    assert row.quota
    colour = _quota_colour(row)
    meters = [_meter(window, colour, now, 20 if width >= _WIDE else 6) for window in row.quota.windows]
    if row.quota.exhausted:
        until = phrases.until(row.quota, now)
        meters = [line((f"out until {until}" if until else "out", colour))]
    name = cell(line(row.session.provider, (" quota", MUTED)), 16)
    return spread(line(name, Content("   ").join(meters)), (row_phrases.as_of(quota_known_at(row), now), MUTED), width)


def _meter(window: WindowUse, colour: str, now: datetime, cells: int) -> Content:
    left = f", {phrases.age(now, window.resets_at)} to go" if window.resets_at else ""
    used = bar(window.used_percent / 100, cells, colour)
    return line(
        (f"{period(window.minutes)} " if window.minutes else "", MUTED),
        used,
        f" {window.used_percent:.0f}%",
        (left, MUTED),
    )
