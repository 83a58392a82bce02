"""Every thread on this machine, most urgent first, as they are read and as they change."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import counted
from ctxladder_core.status.facts import Row
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.project import Project
from ctxladder_core.usecases.sessions import session_folders
from ctxladder_core.usecases.setup import remember_the_offer
from ctxladder_core.usecases.triage import Preview, TriageTable, latest_quotas, matches, unfolded
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import after_drawing, cancellable, draw_first, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.screens.session_rows import columns, quota_line
from ctxladder_tui.widgets.drawing import MAIN, MUTED, WARN, Part, block, line, spread
from ctxladder_tui.widgets.panels import LineInput, Panel, fit_to_terminal, in_order
from ctxladder_tui.widgets.rows import Rows, Table

if TYPE_CHECKING:
    from ctxladder_tui.screens.session_rows import SessionPreview

_POLL_SECONDS = 2
_LONGEST_BLANK_SECONDS = 0.5
_DEMO = "See a rescue, on scripted sessions."
_OFFER = line("New here? ", ("S", "bold $text-accent"), " offers to put /ladder and a status line into your agents.")


class TriageScreen(Screen[None]):
    """The screens that it leads to are imported when their key is pressed, so that the first rows come sooner."""

    app = getters.app(Ctxladder)
    AUTO_FOCUS = "Rows"
    BINDING_GROUP_TITLE = "Sessions"
    BINDINGS = in_order(
        Binding("enter", "open", "open", id="triage.open", tooltip="Open the session. Esc comes back."),
        Binding("R", "go", "go on", id="triage.go", tooltip="Resume the work, or move it, and start its agent."),
        Binding(
            "e", "export", "export", False, id="triage.export", tooltip="Write a new session, after a confirmation."
        ),
        Binding("slash", "filter", "filter", id="triage.filter", tooltip="Show only the rows with these words."),
        Binding("s", "search", "search", id="triage.search", tooltip="Find text inside the sessions on show."),
        Binding("u", "spend", "quota", id="triage.spend", tooltip="See where the quota went, and why."),
        Binding("x", "exports", "exports", False, id="triage.exports", tooltip="List the exports, and undo one."),
        Binding(
            "space", "unfold", "unfold", False, id="triage.unfold", tooltip="Show a thread's sessions, or hide them."
        ),
        Binding("c", "agent", "agent", False, id="triage.agent", tooltip="Show only one agent's sessions."),
        Binding("h", "here", "here", False, id="triage.here", tooltip="Show only this project's sessions."),
        Binding("d", "demo", "demo", False, id="triage.demo", tooltip=_DEMO),
        Binding("enter", "first_demo", "demo", id="triage.demo", tooltip=_DEMO),
        Binding("S", "setup", "setup", False, id="triage.setup", tooltip="Leave, and put ctxladder into your agents."),
        Binding("escape", "show_all", "show all", False, id="triage.all", tooltip="Clear the filters."),
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
    )

    def __init__(self, options: Options, offers_setup: bool = False) -> None:
        super().__init__()
        self._offers_setup = offers_setup
        self._options = options
        self._live_table = TriageTable(self.app.machine, options.threshold)
        self._all: Sequence[Row] = ()
        self._table: Table[Row] = Table()
        self._rows = self._table.rows
        self._words = LineInput(placeholder="title, project, verdict, agent, model or id", compact=True, id="filter")
        self._unfolded: set[str] = set()
        self._agent: str | None = None
        self._project: Project | None = None
        self._selected: Row | None = None
        self._preview: Preview | None = None
        self._blank = ExitStack()
        self._previewer: SessionPreview | None = None
        self._needs_preview = self._has_scanned = self.working = False

    def compose(self) -> ComposeResult:
        fit_to_terminal(self)
        yield Panel(id="summary").add_class("head")
        yield Panel(id="offer")
        yield self._words
        yield Panel(id="nothing")
        yield self._table

    def on_mount(self) -> None:
        # Drawing an empty table would only hold up the first rows, unless they are slow to come.
        self._blank.callback(lambda: self.app.screen.refresh(layout=True))
        self._blank.enter_context(self.app.batch_update())
        self.app.set_timer(_LONGEST_BLANK_SECONDS, self._blank.close)
        self.query_one("#nothing", Panel).show(lambda width: block(_nothing_found(self.app.machine)))
        self.on_screen_resume()

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw_preview)

    def on_screen_resume(self) -> None:
        if not self.working:
            self.working = True
            self._scan()

    @work(thread=True, group="scan")
    @cancellable
    def _scan(self) -> None:
        for rows in self._live_table.scan(self.app.clock(), throttled()):
            draw_first(self, partial(self._show, rows))
        self.call_later(self._scanned)

    def _show(self, rows: Sequence[Row]) -> None:
        self._all = rows
        if rows and self._offers_setup:
            self._offers_setup = False
            self.query_one("#offer", Panel).show(lambda width: _OFFER)
            remember_the_offer(self.app.machine)
        self._blank.close()
        self._list()
        self.call_later(after_drawing, self, self._add_the_rest)

    async def _add_the_rest(self) -> None:
        """The preview and the footer are slow to import and to mount, so the first rows do not wait for them."""
        from textual.widgets import Footer

        from ctxladder_tui.screens.session_rows import SessionPreview

        if self._previewer is None:
            self._previewer = SessionPreview()
            await self.mount(self._previewer, Footer(compact=True))
            self._draw_preview()
            self.refresh_bindings()

    def _scanned(self) -> None:
        if not self._has_scanned:
            self.set_interval(_POLL_SECONDS, self._follow)
        self.working, self._has_scanned = False, True
        self._list()

    def _follow(self) -> None:
        if self.is_active:
            self.on_screen_resume()

    @on(Input.Changed)
    def _list(self) -> None:
        # Until the person has moved, the cursor stays on top, where more urgent rows may yet arrive.
        current = self._rows.current if self._rows.cursor or self._has_scanned else None
        shown = unfolded(self._all, self._passes, self._unfolded.__contains__)
        self._words.display = bool(self._words.value) or self.focused is self._words
        self._rows.when_empty = "No session passes the filters; esc clears them." if self._all else ""
        self._table.show(shown, columns(self._all, self.app.clock()), _place_of(current, shown))
        self._table.styles.max_height = max(1, len(self._all)) + 3
        if self.has_class("-empty") != (is_empty := self._has_scanned and not self._all):
            self.set_class(is_empty, "-empty").refresh_bindings()
        heading, quotas, now = self._heading(), latest_quotas(self._all), self.app.clock()
        self.query_one("#summary", Panel).show(
            lambda width: block([spread(*heading, width), *(quota_line(row, now, width) for row in quotas)])
        )

    def _passes(self, row: Row) -> bool:
        return matches(row, self._words.value, self._agent, self._project)

    def _heading(self) -> tuple[Content, Part]:
        filters = " · ".join(filter(None, [self._agent, f"in {self._project.here.name}" if self._project else ""]))
        count = counted(len(self._all), "session")
        if filters or self._words.value:
            count = f"{sum(map(self._passes, self._all)):,} of {count}"
        elif folded := len(self._all) - len(self._rows.items):
            count = f"{count}, {folded:,} folded (space)"
        state = ", recent ones first, by urgency" if self._has_scanned else f" so far, of {self._live_table.listed:,}…"
        return line(("ctxladder  ", f"bold {MAIN}"), (count + state, MUTED)), (filters, WARN)

    @on(Rows.Moved)
    def _moved(self) -> None:
        row, before = self._rows.current, self._selected
        if row != before:
            self._selected, self._needs_preview = row, True
            if not (row and before and row.session.path == before.session.path):
                self._preview = None
            self._draw_preview()
        # While rows are arriving, the top one keeps changing, and reading each of them whole would hold up the rest.
        if self._needs_preview and (self._live_table.is_complete or self._rows.cursor):
            self._needs_preview = False
            if row and not row.error:
                after_drawing(self, partial(self._read_preview, row))

    @work(thread=True, exclusive=True, group="preview", description="preview")
    @cancellable
    def _read_preview(self, row: Row) -> None:
        with suppress(CtxladderError):  # The next scan puts the reason in the row.
            self.call_later(self._previewed, row, self._live_table.preview(row, throttled()))

    def _previewed(self, row: Row, preview: Preview) -> None:
        if row == self._selected:
            self._preview = preview
            self._draw_preview()

    def _draw_preview(self) -> None:
        if self._previewer is not None:
            self._previewer.show(self._selected, self._preview)

    @on(Rows.Chosen)
    def action_open(self) -> None:
        from ctxladder_tui.screens.loading import LoadingScreen

        if self.focused is self._words:
            self._leave_filter()
        elif row := self._rows.current:
            self.app.push_screen(LoadingScreen(self._request(row)))

    def action_first_demo(self) -> None:
        self.action_demo()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.has_class("-empty"):
            return action not in ("open", "go", "export", "filter", "search", "spend")
        return action != "first_demo"

    def action_setup(self) -> None:
        self.app.wants_setup = True
        self.app.exit()

    def action_go(self) -> None:
        from ctxladder_tui.screens.exporting import GoScreen

        if row := self._rows.current:
            self.app.push_screen(GoScreen(self._request(row)))

    def action_export(self) -> None:
        from ctxladder_tui.screens.exporting import ExportScreen

        if row := self._rows.current:
            self.app.push_screen(ExportScreen(self._request(row)))

    def _request(self, row: Row) -> OpenRequest:
        return OpenRequest(Path(row.session.path), self._options, self.app.machine)

    def action_unfold(self) -> None:
        if row := self._rows.current:
            self._unfolded ^= {row.thread.id}
            self._list()

    async def action_search(self) -> None:
        from ctxladder_tui.screens.search import SearchScreen

        await self.app.push_screen(SearchScreen(unfolded(self._all, self._passes, bool), self._options))

    def action_spend(self) -> None:
        from ctxladder_tui.screens.spend import SpendScreen

        self.app.push_screen(SpendScreen(self._options, here=self._project is not None, provider=self._agent))

    def action_exports(self) -> None:
        from ctxladder_tui.screens.exports import ExportsScreen

        self.app.push_screen(ExportsScreen(self._options))

    def action_demo(self) -> None:
        from ctxladder_tui.screens.demo import DemoScreen

        self.app.push_screen(DemoScreen())

    def action_step(self, by: int) -> None:
        """The arrows move the cursor while a filter is being typed, too."""
        self._rows.action_move(by)

    def action_filter(self) -> None:
        self._words.display = True
        self.set_focus(self._words)

    def _leave_filter(self) -> None:
        self.set_focus(self._rows)
        self._list()

    def action_agent(self) -> None:
        later = {row.session.runs_in for row in self._all if row.session.runs_in > (self._agent or "")}
        self._agent = min(later, default=None)
        self._list()

    def action_here(self) -> None:
        self._project = None if self._project else Project(SessionIndex(self.app.machine))
        self._list()

    def action_show_all(self) -> None:
        self._words.value, self._agent, self._project = "", None, None
        self._leave_filter()


def _place_of(current: Row | None, rows: Sequence[Row]) -> int | None:
    """Where the cursor stays: on its session; or on its thread, once that is folded or has gone on."""
    places = [place for place, row in enumerate(rows) if current and row.thread.id == current.thread.id]
    own = (place for place in places if current and rows[place].session.path == current.session.path)
    return next(own, places[0] if places else None)


def _nothing_found(machine: Machine) -> Iterator[Part]:
    yield ("No sessions found yet. ctxladder looked in:", "bold")
    yield from ((f"  {folder}", MUTED) for folder in session_folders(machine))
    yield ""
    yield line("Press ", ("Enter", "bold $text-accent"), " for a demo of one minute. It starts no agent.")
