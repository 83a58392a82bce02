"""Where the quota went: the causes, what would have saved it, a chart over time, and the sessions or projects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.instants import on_the_clock
from ctxladder_core.base.text import counted
from ctxladder_core.status.spend import SessionSpend, Slice, Spend, Weight
from ctxladder_core.status.standing import KEPT
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.spend import spend_of
from ctxladder_tui import phrases, spend_words
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.screens.dialogs import tell
from ctxladder_tui.screens.exporting import GoScreen
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.widgets.drawing import (
    BAD,
    FAINT,
    GOOD,
    MAIN,
    MUTED,
    WARN,
    Part,
    bar,
    beside,
    block,
    cell,
    columns,
    hints,
    joined,
    line,
    spread,
)
from ctxladder_tui.widgets.panels import Panel, fit_to_terminal, in_order
from ctxladder_tui.widgets.rows import Column, Rows, Table

_PERIODS = (None, timedelta(days=1), timedelta(days=7), timedelta(days=30))
"""None is each agent's quota period."""
_COLD, _LIMIT = ("▲", WARN), ("✗", f"bold {BAD}")
_LEGEND = {_COLD: "cold return", _LIMIT: "limit"}
_CAUSE_COLUMNS = 64
"""All of a cause's row but its bar."""


class _Question(NamedTuple):
    period: int = 0
    here: bool = False
    provider: str | None = None
    follows_limit: bool = True
    """Only until the first answer, so that the agent does not change by itself."""


class SpendScreen(Screen[None]):
    """Enter opens what was moved last: the chart's cursor, or the table's."""

    app = getters.app(Ctxladder)
    AUTO_FOCUS = "Rows"
    BINDING_GROUP_TITLE = "Quota use"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (150, "-roomy")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]
    BINDINGS = in_order(
        Binding("enter", "open", "inspect", id="spend.open", tooltip="Open the session at that turn."),
        Binding(
            "R", "shrink", "shrink", id="spend.shrink", tooltip="Go on with it in a smaller session, after asking."
        ),
        Binding(
            "right", "move(1)", "chart", key_display="←→", id="spend.later", tooltip="Move, from the highest column."
        ),
        Binding("left", "move(-1)", "earlier", False, id="spend.earlier", tooltip="Move the other way."),
        Binding("t", "period", "period", id="spend.period", tooltip="The quota period or 5h, a day, 7 or 30 days."),
        Binding("c", "agent", "agent", False, id="spend.agent", tooltip="Count one agent after the other, or all."),
        Binding("p", "projects", "projects", False, id="spend.projects", tooltip="List the projects, or the sessions."),
        Binding("h", "here", "here", False, id="spend.here", tooltip="Count only this project's sessions."),
        Binding("escape", "app.pop_screen", "back", id="spend.back", tooltip="Go back to the sessions."),
    )

    def __init__(self, options: Options, here: bool = False, provider: str | None = None) -> None:
        super().__init__()
        self._options, self._question = options, _Question(here=here, provider=provider)
        self._by_project, self.working = False, True
        self._spend: Spend | None = None
        self._chosen: Slice | None = None
        """The chart's cursor, while it is the one that Enter opens."""
        self._row = 0
        self._head = Panel().add_class("head")
        self._causes, self._advice = Panel("What it went on", "causes"), Panel("What would have saved it", "advice")
        self._chart = Panel("When", id="when")
        self._table: Table[Any] = Table()

    def compose(self) -> ComposeResult:
        fit_to_terminal(self)
        yield self._head
        yield Container(self._causes, self._advice, id="answer")
        yield self._chart
        yield self._table
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._ask(self._question)

    def _ask(self, question: _Question) -> None:
        self._question, self.working = question, True
        self._draw_progress(0)
        self._count(question)

    @work(thread=True, exclusive=True, description="spend")
    @cancellable
    def _count(self, question: _Question) -> None:
        now, length = self.app.clock(), _PERIODS[question.period]
        progress = throttled(partial(self.call_later, self._draw_progress))
        try:
            spend = spend_of(
                since=now - length if length else None, here=question.here, provider=question.provider,
                follows_limit=question.follows_limit, now=now, machine=self.app.machine, progress=progress,
            )  # fmt: skip
        except CtxladderError as error:
            tell(self, error)
            self.call_later(self._give_up)
        else:
            self.call_later(self._show, spend, question)

    def _give_up(self) -> None:
        self.working = False
        if self.is_active:
            self.app.pop_screen()

    def _draw_progress(self, share: float) -> None:
        if self.working:
            self._head.show(lambda width: line(("Quota use  ", f"bold {MAIN}"), (f"Reading… {share:.0%}", MUTED)))

    def _show(self, spend: Spend, asked: _Question) -> None:
        if asked != self._question:
            return
        self._question = asked._replace(provider=spend.only, follows_limit=False)
        self._spend, self._chosen, self.working = spend, None, False
        span = f"{spend_words.span(spend, self.app.clock())}{', in this project' if asked.here else ''}"
        lead = f"{spend_words.whose(spend)}. Its use " if spend.only else "Quota use  "
        title = line((lead, f"bold {MAIN}"), (span, "bold"))
        whole = line(title, (f" · {spend_words.total(spend)}", MUTED))
        self._head.show(lambda width: cell(whole if whole.cell_length <= width else title, width))
        self.set_class(not spend.timeline, "-empty")
        self._causes.show(lambda width: block(_causes(spend, width)))
        self._advice.show(lambda width: block(_advice(spend, width)))
        self._chart.show(self._draw_chart)
        self._list()

    def _list(self, project: str | None = None) -> None:
        """The cursor starts on a project's dearest session, or on the one that the advice is about."""
        if not (spend := self._spend):
            return
        advised = [tip.session_id for tip in spend.advice][:1]
        wanted = (
            each.session.id in advised if project is None else each.session.cwd == project for each in spend.by_session
        )
        self._row = 0 if self._by_project else next((place for place, is_it in enumerate(wanted) if is_it), 0)
        self._table.show(spend.by_project if self._by_project else spend.by_session, self._columns(spend), self._row)
        agent = [("c", "agent")] if spend.others or len(spend.by_agent) > 1 else []
        other = hints(*agent, ("p", "sessions" if self._by_project else "projects"))
        self._table.border_title = line(spend_words.agents(spend), "  ", other)
        missing = " · some is not recorded: see `ctxladder spend`" if spend.uncounted else ""
        self._table.border_subtitle = line(f"~ estimated by list price{missing}")

    def _columns(self, spend: Spend) -> Sequence[Column[Any]]:
        figures: list[Column[SessionSpend | Weight]] = [
            Column("SHARE", lambda each: spend_words.percent(each.weighted, spend), 5, right=True),
            Column("SPENT", lambda each: (phrases.estimate(each.weighted), MUTED), 6, right=True),
        ]
        if self._by_project:
            return [*figures, Column[Weight]("PROJECT", lambda each: each.name or spend_words.NO_FOLDER)]
        of_a_session: list[Column[SessionSpend]] = [
            Column("SESSION", lambda each: phrases.title(each.session)),
            Column("PROJECT", lambda each: (phrases.project(each.session), MUTED), 12),
            Column("AGENT", lambda each: (each.session.runs_in, MUTED), 8),
            Column("REQUESTS", lambda each: f"{each.requests:,}", 8, right=True, shown_from=100),
            Column("COLD RETURNS", lambda each: f"{each.cold_returns or ''}", 12, right=True, shown_from=100),
            Column("MOST WENT ON", lambda each: each.causes[0].name if each.weighted else "", 18, shown_from=100),
        ]
        return [*figures, *of_a_session]

    def _stretches(self, width: int) -> list[list[Slice]]:
        """The slices in each of the chart's columns."""
        stretches: list[list[Slice]] = [[] for _ in range(max(1, width))]
        if spend := self._spend:
            span = max(spend.until - spend.since, timedelta(seconds=1))
            for each in spend.timeline:
                place = int((each.start - spend.since) / span * len(stretches))
                stretches[max(0, min(place, len(stretches) - 1))].append(each)
        return stretches

    def _draw_chart(self, width: int) -> Content:
        if not (spend := self._spend):
            return Content()
        stretches, now = self._stretches(width), self.app.clock()
        sums = [sum(each.weighted for each in stretch) for stretch in stretches]
        styles = [f"bold {GOOD}" if self._chosen in stretch else MAIN for stretch in stretches]
        marks = [_mark(stretch, self._chosen) for stretch in stretches]
        caption = line(*(line(sign, (f" {name}  ", MUTED)) for sign, name in _LEGEND.items() if sign in marks))
        if chosen := self._chosen:
            cost, place = next((cost, each) for cost, each in zip(sums, stretches, strict=True) if chosen in each)
            cold = sum(each.cold_returns for each in place)
            facts = [
                on_the_clock(chosen.dearest_at, now), spend_words.percent(cost, spend),
                counted(cold, "cold return") if cold else "", "limit" if any(each.hit_limit for each in place) else "",
                f"opens {phrases.title(self._session_of(chosen).session)}",
            ]  # fmt: skip
            caption = line((" · ".join(filter(None, facts)), GOOD))
        axis = spread(line((f"{on_the_clock(spend.since, now)}   ", MUTED), caption), ("now", MUTED), width)
        return block([*columns(sums, styles, max(1, self._chart.size.height - 2)), joined(marks), axis])

    def _session_of(self, chosen: Slice) -> SessionSpend:
        assert self._spend
        return next(each for each in self._spend.by_session if each.session.id == chosen.session_id)

    def action_move(self, by: int) -> None:
        """The first key puts the cursor on the highest column."""
        stretches = list(filter(None, self._stretches(self._chart.size.width)))
        if stretches:
            highest = stretches.index(max(stretches, key=lambda stretch: sum(each.weighted for each in stretch)))
            place = next((place + by for place, each in enumerate(stretches) if self._chosen in each), highest)
            stretch = stretches[max(0, min(place, len(stretches) - 1))]
            self._chosen = max(stretch, key=lambda each: (bool(each.cold_returns), each.weighted))
            self._chart.redraw()

    @on(Rows.Moved)
    def _moved(self) -> None:
        if self._table.rows.cursor != self._row:
            self._row, self._chosen = self._table.rows.cursor, None
            self._chart.redraw()

    @on(Rows.Chosen)
    def action_open(self) -> None:
        row = self._table.rows.current
        if self._chosen:
            self._open(self._session_of(self._chosen), self._chosen.dearest_at)
        elif isinstance(row, Weight):
            self._by_project = False
            self._list(row.name)
        elif self._spend and row:
            advised = (tip.at for tip in self._spend.advice if tip.at and tip.session_id == row.session.id)
            self._open(row, next(advised, row.dearest_at) if self._spend.advice else None)

    def action_shrink(self) -> None:
        row = self._session_of(self._chosen) if self._chosen else self._table.rows.current
        if isinstance(row, SessionSpend):
            options = replace(self._options, budget=KEPT, budget_share=None)
            self.app.push_screen(GoScreen(OpenRequest(Path(row.session.path), options, self.app.machine)))

    def _open(self, spent: SessionSpend, moment: datetime | None) -> None:
        request = OpenRequest(Path(spent.session.path), self._options, self.app.machine, moment=moment)
        self.app.push_screen(LoadingScreen(request))

    def action_period(self) -> None:
        self._ask(self._question._replace(period=(self._question.period + 1) % len(_PERIODS)))

    def action_agent(self) -> None:
        if spend := self._spend:
            names = {self._question.provider, spend.only, *(each.name for each in (*spend.by_agent, *spend.others))}
            known = [None, *sorted(filter(None, names))]
            self._ask(self._question._replace(provider=known[(known.index(self._question.provider) + 1) % len(known)]))

    def action_here(self) -> None:
        self._ask(self._question._replace(here=not self._question.here))

    def action_projects(self) -> None:
        self._by_project, self._chosen = not self._by_project, None
        self._chart.redraw()
        self._list()


def _mark(stretch: Sequence[Slice], chosen: Slice | None) -> tuple[str, str]:
    is_cold, is_limit = any(each.cold_returns for each in stretch), any(each.hit_limit for each in stretch)
    sign, style = _LIMIT if is_limit else _COLD if is_cold else ("─", FAINT)
    return (sign if is_cold or is_limit else "┴", f"bold {GOOD}") if chosen in stretch else (sign, style)


def _causes(spend: Spend, width: int) -> Iterator[Part]:
    if not spend.requests:
        yield line(
            f"Nothing was spent{spend_words.by_whom(spend)} in this time. Press ",
            ("t", "bold"),
            " to look further back.",
        )
        yield line(f"{spend_words.agents(spend)}. Press ", ("c", "bold"), " for those.") if spend.others else ""
    for place, cause in enumerate(each for each in spend.causes if each.weighted):
        strong = "" if place else "bold"
        share = bar(cause.weighted / spend.weighted, max(4, width - _CAUSE_COLUMNS), MAIN if place else WARN)
        words = line((f"{cause.name:<19}", strong), (spend_words.meaning(cause.name, spend), MUTED))
        yield cell(line((f"{spend_words.percent(cause.weighted, spend):>4} ", strong), share, " ", words), width)


def _advice(spend: Spend, width: int) -> Iterator[Part]:
    for action, findings in spend_words.by_action(spend, "press Enter").items():
        for finding in findings:
            yield from beside("", finding, width, most_lines=2)
        yield from beside(("→ ", GOOD), (action, f"bold {GOOD}"), width, most_lines=2)
