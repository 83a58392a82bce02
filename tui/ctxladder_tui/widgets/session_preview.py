"""The selected session: what to do about it, how it grew, and what was said last."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from textual import getters
from textual.app import ComposeResult
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widgets import Sparkline

from ctxladder_core.facade.basics import clip, counted, rounded
from ctxladder_core.facade.triage import Exchange, Pressure, Preview, Quota, Row
from ctxladder_tui import phrases, row_phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.widgets.drawing import MAIN, MUTED, WARN, Part, block, cell, line
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.paragraphs import beside
from ctxladder_tui.widgets.session_rows import colour_of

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
    key = line(" Press ", ("e", "bold"), ".") if row.wants_export else ""
    return line((row.advice or "Nothing to do.", colour_of(row)), key)


def _few_facts(row: Row, preview: Preview | None, width: int) -> Iterator[Part]:
    facts = (phrases.project(row.session), clip(preview.git_branch, 22) if preview else "", _growth(row, preview))
    advice = beside("", _advice(row), width, 2)
    yield from advice
    if len(advice) == 1:
        yield cell((" · ".join(filter(None, facts)), MUTED), width)


def _all_facts(row: Row, preview: Preview | None, now: datetime, width: int) -> Iterator[Part]:
    session, branch = row.session, preview.git_branch if preview else ""
    facts = {
        "Server": row.diagnosis and row.diagnosis.server_message,
        "Window": row.pressure and _window(row.pressure, now),
        "Quota": row.quota and _quota(row.quota, now),
        "Growth": _growth(row, preview),
        "Gate": row.gate and f"{row.gate.state} ({phrases.GATE_STATES[row.gate.state]})",
        "Agent": phrases.origin(session),
        "Project": f"{session.cwd} on {branch}" if branch else session.cwd,
        "Id": session.id,
        "Export": row.successor,
    }
    yield from beside("", _advice(row), width, 4)
    yield ""
    for label, fact in facts.items():
        if fact:
            yield from beside(cell((label, MUTED), _LABEL), fact, width, 2)
    if row.provisional:
        yield from beside("", (phrases.PROVISIONAL, MUTED), width)


def _window(pressure: Pressure, now: datetime) -> str:
    seen = pressure.window_observed_at
    return f"{phrases.fullness(pressure)} {row_phrases.as_of(seen, now)}" if seen else phrases.fullness(pressure)


def _quota(quota: Quota, now: datetime) -> str:
    seen = quota.windows_observed_at
    return f"{phrases.quota_used(quota)}, by the agent's own count, {row_phrases.as_of(seen, now)}" if seen else ""


def _growth(row: Row, preview: Preview | None) -> str:
    growth = row.growth or (preview and preview.growth)
    if not growth:
        return ""
    room = f"room for ~{growth.turns_left:,} more" if growth.turns_left else "no room for another"
    return f"{phrases.estimate(growth.tokens_per_turn)} tokens a turn, {room}"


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
