"""How triage draws its rows, the quotas above them, and the preview of the selected session."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from textual import getters
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widgets import Sparkline

from ctxladder_core.base.text import clip, counted, rounded
from ctxladder_core.conversation.model import QuotaWindow
from ctxladder_core.status.facts import Quota, Row
from ctxladder_core.status.pressure import Pressure
from ctxladder_core.status.standing import Alarm, Verdict, standing_of
from ctxladder_core.usecases.triage import Exchange, Preview, quota_known_at
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, bar, beside, block, cell, line, spread
from ctxladder_tui.widgets.panels import Panel
from ctxladder_tui.widgets.rows import Column

_COLOURS = {Alarm.NONE: GOOD, Alarm.COMING: WARN, Alarm.TROUBLE: WARN, Alarm.STUCK: BAD}
_MEDIUM, _WIDE = 92, 125
_LONGEST_METER, _METER_WORDS, _BESIDE_THE_METERS = 16, 31, 30


def colour_of(row: Row) -> str:
    return _COLOURS[row.standing.alarm] if row.thread.head else MUTED


def columns(rows: Sequence[Row], now: datetime) -> list[Column[Row]]:
    agents = max(map(len, {"AGENT", *map(phrases.route, rows)}))
    last_legs = max(map(len, {"AGENT", *map(_last_leg, rows)}))
    folded = Counter(row.thread.id for row in rows if not row.thread.head)
    verdicts = max(map(len, {"VERDICT", *(row.verdict for row in rows)}))
    quotas = max(map(len, {"QUOTA", *(phrases.row_quota(row, now) for row in rows)}))
    return [
        Column("VERDICT", lambda row: (row.verdict, colour_of(row)), verdicts),
        Column("SESSION", lambda row: _title(row, folded[row.thread.id])),
        Column("PROJECT", lambda row: phrases.project(row.session), 16, shown_from=_MEDIUM),
        Column("AGENT", lambda row: (_last_leg(row), MUTED), last_legs, shown_below=_MEDIUM),
        Column("AGENT", lambda row: (phrases.route(row), MUTED), agents, shown_from=_MEDIUM),
        Column("AGE", lambda row: (phrases.age(row.session.last_active, now), MUTED), 4, right=True),
        Column("WINDOW", partial(_window, cells=5), 11, shown_below=_WIDE),
        Column("WINDOW", partial(_window, cells=20), 26, shown_from=_WIDE),
        Column("PER TURN", lambda row: (phrases.row_growth(row), MUTED), 8, right=True, shown_from=_WIDE),
        Column("TURNS LEFT", phrases.row_turns_left, 10, right=True, shown_from=_MEDIUM + 12),
        Column("QUOTA", lambda row: (phrases.row_quota(row, now), _quota_colour(row)), quotas, right=True),
    ]


def _last_leg(row: Row) -> str:
    """A whole route would leave a narrow screen no room for the titles."""
    return " → ".join(row.route[-2:]) or row.session.runs_in


def _title(row: Row, others: int) -> Part:
    if not row.thread.head:
        return phrases.row_title(row), MUTED
    return line((f"+{others} " if others else "", MAIN), phrases.row_title(row))


def _window(row: Row, cells: int) -> Part:
    if not (row.pressure and row.gate):
        return ""
    colour = MUTED if not row.thread.head else WARN if row.gate.compact_required else MAIN
    return line(bar(row.pressure.utilization_ratio, cells, colour), phrases.row_fullness(row))


def _quota_colour(row: Row) -> str:
    return _COLOURS[standing_of(row.quota.signs).alarm] if row.quota else MUTED


def quota_line(row: Row, now: datetime, width: int) -> Content:
    """One account's quota, as its latest session knows it."""
    assert row.quota
    colour = _quota_colour(row)
    cells = min(_LONGEST_METER, (width - _BESIDE_THE_METERS) // max(1, len(row.quota.windows)) - _METER_WORDS)
    meters = [_meter(window, colour, now, cells) for window in row.quota.windows]
    if row.quota.exhausted:
        meters = [line((phrases.limit(row.quota, now), colour))]
    name = cell(line(row.session.runs_in, (" quota", MUTED)), max(16, len(row.session.runs_in) + 8))
    return spread(line(name, Content("   ").join(meters)), (phrases.as_of(quota_known_at(row), now), MUTED), width)


def _meter(window: QuotaWindow, colour: str, now: datetime, cells: int) -> Content:
    """Where there is no room for a bar, the figure stands alone."""
    percent = f"{window.used_percent:.0f}%"
    used = line(bar(window.used_percent / 100, cells, colour), f" {percent} used") if cells > 0 else (percent, colour)
    reset = f", resets in {phrases.age(now, window.resets_at)}" if window.resets_at else ""
    return line((f"{phrases.period_of(window)} " if window.minutes else "", MUTED), used, (reset, MUTED))


_LABEL = 9
_SAMPLES = 1_000
_LATEST_LINES, _EARLIER_LINES = 9, 4


class SessionPreview(Container):
    app = getters.app(Ctxladder)

    def __init__(self) -> None:
        super().__init__()
        self._facts, self._timeline, self._talk = (
            Panel(),
            Sparkline(summary_function=_last),
            Panel("Said last", id="talk"),
        )
        self._state = Vertical(self._facts, self._timeline, id="state", classes="boxed")

    def compose(self) -> ComposeResult:
        yield self._state
        yield self._talk

    def show(self, row: Row | None, preview: Preview | None) -> None:
        """The row is shown at once, and its `preview` when that has been read."""
        self.visible = row is not None
        if row is None:
            return
        self._state.border_title = line(phrases.title(row.session))
        self._facts.show(lambda width: block(self._draw_facts(row, preview, width)))
        tokens = [point.tokens for point in preview.timeline] if preview else []
        self._timeline.visible = bool(tokens)
        window = row.pressure.window_tokens if row.pressure else 0
        self._timeline.data = _scaled(tokens, window)
        self._state.border_subtitle = f"tokens over time, of {rounded(window)}" if tokens else ""
        self._talk.show(lambda width: block(_talk(preview, width, self._talk.size.height)))

    def _draw_facts(self, row: Row, preview: Preview | None, width: int) -> Iterator[Part]:
        if self.screen.has_class("-wide"):
            return _all_facts(row, preview, self.app.clock(), width)
        return _few_facts(row, preview, width)


def _scaled(tokens: Sequence[int], window: int) -> list[int]:
    """A sparkline's scale is that of its data. So both ends of ours lead, hidden in the first column's samples."""
    return [0, window, *(tokens[sample * len(tokens) // _SAMPLES] for sample in range(_SAMPLES))] if tokens else []


def _last(samples: Sequence[float]) -> float:
    return samples[-1]


def _advice(row: Row) -> Content:
    key = line(" Press ", ("R", "bold"), ".") if row.standing.wants_go else ""
    if row.verdict is Verdict.FINE:
        key = line(" ", ("R", "bold"), " resumes it.")
    return line((row.standing.advice or "Nothing to do.", colour_of(row)), key)


def _few_facts(row: Row, preview: Preview | None, width: int) -> Iterator[Part]:
    facts = (phrases.project(row.session), clip(preview.git_branch, 22) if preview else "", _growth(row, preview))
    advice = beside("", _advice(row), width, 2)
    yield from advice
    if len(advice) == 1:
        yield cell((" · ".join(filter(None, facts)), MUTED), width)


def _all_facts(row: Row, preview: Preview | None, now: datetime, width: int) -> Iterator[Part]:
    session, branch = row.session, preview.git_branch if preview else ""
    facts = {
        "Server": row.server_message,
        "Window": row.pressure and _window_line(row.pressure, now),
        "Quota": row.quota and _quota(row.quota, now),
        "Growth": _growth(row, preview),
        "Gate": row.gate and phrases.gate(row.gate.state, row.standing),
        "Agent": phrases.origin(session),
        "Project": f"{session.cwd} on {branch}" if branch else session.cwd,
        "Id": session.id,
        "Export": row.successor,
        "Thread": " → ".join(row.route) + "; space unfolds it" if row.thread.head and row.session.exported_from else "",
    }
    yield from beside("", _advice(row), width, 4)
    yield ""
    for label, fact in facts.items():
        if fact:
            yield from beside(cell((label, MUTED), _LABEL), fact, width, 2)
    if row.provisional:
        yield from beside("", (phrases.PROVISIONAL, MUTED), width)


def _window_line(pressure: Pressure, now: datetime) -> str:
    seen = pressure.window_observed_at
    return f"{phrases.fullness(pressure)} {phrases.as_of(seen, now)}" if seen else phrases.fullness(pressure)


def _quota(quota: Quota, now: datetime) -> str:
    seen = quota.windows_observed_at
    return f"{phrases.quota_used(quota)}, by the agent's own count, {phrases.as_of(seen, now)}" if seen else ""


def _growth(row: Row, preview: Preview | None) -> str:
    growth = row.growth or (preview and preview.growth)
    return phrases.growth(growth) if growth else ""


def _talk(preview: Preview | None, width: int, height: int) -> list[Part]:
    """As many of the latest turns as fit, in their order."""
    if preview is None:
        return []
    lines: list[Part] = [] if preview.is_whole else [("A very large session: only its end was read.", WARN)]
    top = len(lines)
    for number, exchange in enumerate(preview.exchanges):
        room = height - len(lines) - (1 if number else 0)
        if number and room < 2:
            break
        turn = _turn(exchange, width, max(2, min(room, _EARLIER_LINES if number else _LATEST_LINES)))
        lines[top:top] = [*turn, ""] if number else turn
    return lines


def _turn(exchange: Exchange, width: int, most: int) -> list[Content]:
    prompt = exchange.prompt or "…"
    asked = beside(("you    ", f"bold {MAIN}"), (prompt, "bold"), width, max(1, most // 3))
    silence = f"none, after {counted(exchange.calls, 'call')}" if exchange.calls else "none"
    reply = exchange.reply or (silence, MUTED)
    return asked + beside(("reply  ", MUTED), reply, width, most - len(asked))
