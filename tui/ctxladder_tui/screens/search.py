"""Finds text inside sessions, in all that lies behind them too. The latest sessions are searched first."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.instants import on_the_clock
from ctxladder_core.base.text import counted, pattern_of
from ctxladder_core.status.facts import Row
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.search import RowMatch, Searched, search_rows
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.screens.dialogs import ReaderScreen, tell
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.widgets.drawing import MAIN, MUTED, WARN, Part, block, line
from ctxladder_tui.widgets.panels import LineInput, Panel, fit_to_terminal, in_order
from ctxladder_tui.widgets.rows import Column, Rows, Table

_LEAD_CHARS = 12


class SearchScreen(Screen[None]):
    app = getters.app(Ctxladder)
    AUTO_FOCUS = ""
    BINDING_GROUP_TITLE = "Search"
    BINDINGS = in_order(
        Binding("enter", "open", "open", id="search.open", tooltip="Search; or open the session at the match."),
        Binding("v", "read", "whole text", id="search.read", tooltip="Read the whole entry that matched."),
        Binding("slash,s", "edit", "new search", id="search.edit", tooltip="Search for something else."),
        Binding("escape", "app.pop_screen", "back", id="search.back", tooltip="Go back to the sessions."),
    )

    def __init__(self, rows: Sequence[Row], options: Options) -> None:
        super().__init__()
        self._sessions, self._options = rows, options
        self._input = LineInput(placeholder="words, or an exact phrase", compact=True)
        self._table: Table[RowMatch] = Table()
        self._about = Panel("Match", id="about")
        self._query = ""
        self._columns: list[Column[RowMatch]] = [
            Column("SESSION", lambda hit: phrases.title(hit.row.session), 20, shown_below=110),
            Column("SESSION", lambda hit: phrases.title(hit.row.session), 36, shown_from=110),
            Column("TURN", lambda hit: (str(hit.match.turn or ""), MUTED), 4, right=True),
            Column("IN", lambda hit: (hit.match.what, MUTED), 24, shown_from=110),
            Column("TEXT", self._from_the_match),
        ]

    def compose(self) -> ComposeResult:
        fit_to_terminal(self)
        yield Static(classes="head")
        yield self._input
        yield self._table
        yield self._about
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._say(f"in {counted(len(self._sessions), 'session')}, and in what their exports removed")
        self._table.show((), self._columns)
        self.action_edit()

    def _say(self, state: str, warning: str = "") -> None:
        self.query_one(Static).update(line(("Search  ", f"bold {MAIN}"), (state, MUTED), (warning, WARN)))

    def action_edit(self) -> None:
        self.set_focus(self._input)

    @on(Rows.Chosen)
    def action_open(self) -> None:
        if self.focused is self._input:
            self._input.post_message(Input.Submitted(self._input, ""))  # Behind the keys that it has yet to handle.
        elif hit := self._table.rows.current:
            request = OpenRequest(
                Path(hit.row.session.path), self._options, self.app.machine, tab="conversation", search=self._query
            )
            self.app.push_screen(LoadingScreen(request))

    @on(Input.Submitted)
    def _submitted(self) -> None:
        if query := self._input.value.strip():
            self._query = query
            self._table.rows.when_empty = ""
            self._table.show((), self._columns, 0)
            self.set_focus(self._table.rows)
            self._say("searching…")
            self._search(query)

    def action_read(self) -> None:
        if hit := self._table.rows.current:
            self.app.push_screen(ReaderScreen({"The whole entry": lambda: hit.match.whole}))

    @work(thread=True, exclusive=True, description="search")
    @cancellable
    def _search(self, query: str) -> None:
        try:
            for so_far in search_rows(self._sessions, query, self.app.machine, throttled()):
                self.call_later(self._show, query, so_far)
        except CtxladderError as error:
            tell(self, error)

    def _show(self, query: str, so_far: Searched) -> None:
        if query != self._query:
            return
        is_done, sessions = so_far.is_done, counted(so_far.sessions, "session")
        missed = f"; {so_far.missed:,} not read to the end" if so_far.missed else ""
        self._say(f"the best matches in {sessions}{'' if is_done else ' so far…'}", missed)
        self._table.rows.when_empty = "No match. Press / to try other words." if is_done else ""
        self._table.show(so_far.hits, self._columns)

    @on(Rows.Moved)
    def _moved(self) -> None:
        hit = self._table.rows.current
        self._about.border_title = line(phrases.title(hit.row.session) if hit else "Match")
        self._about.show(lambda width: block(self._details(hit) if hit else ()))

    def _details(self, hit: RowMatch) -> Iterator[Part]:
        session, turn = hit.row.session, f"turn {hit.match.turn}" if hit.match.turn else ""
        when = on_the_clock(hit.match.at, self.app.clock()) if hit.match.at else ""
        yield (
            " · ".join(filter(None, (phrases.project(session), session.provider, turn, when, hit.match.what))),
            MUTED,
        )
        yield from map(self._marked, hit.match.text.splitlines())

    def _from_the_match(self, hit: RowMatch) -> Content:
        marked = self._marked(" ".join(hit.match.text.split()))
        start = min((span.start for span in marked.spans), default=0) - _LEAD_CHARS
        return line("…", marked[start:]) if start > 0 else marked

    def _marked(self, text: str) -> Content:
        pattern = pattern_of(*(self._query.replace('"', " ").split() or ['"']))
        return line(text).highlight_regex(pattern, style=f"bold {WARN}")
