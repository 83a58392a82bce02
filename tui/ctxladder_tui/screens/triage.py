"""Every session on this machine, most urgent first, as they are read and as they change."""

from collections.abc import Sequence
from pathlib import Path

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer

from ctxladder_core.facade.basics import Options, counted
from ctxladder_core.facade.sessions import session_folders
from ctxladder_core.facade.triage import Board, Row, matches
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, check_cancelled
from ctxladder_tui.bindings import in_order
from ctxladder_tui.screens.dialogs import AskScreen
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.visit import Visit
from ctxladder_tui.watching import changes_or_ticks
from ctxladder_tui.widgets.drawing import BAD, GOOD, MUTED, WARN, Part, bar, block, cell, line, spread
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.rows import Rows

_WIDE = 110


class TriageScreen(Screen[None]):
    app = getters.app(Ctxladder)
    BINDINGS = in_order(
        Binding("enter", "open", "inspect", id="triage.open", tooltip="Open the session. Esc comes back."),
        Binding("slash", "search", "filter", id="triage.search", tooltip="Show only rows with these words."),
        Binding("c", "client", "client", id="triage.client", tooltip="Show only one client's sessions."),
        Binding("h", "here", "here", id="triage.here", tooltip="Show only the current project's sessions."),
        Binding("d", "demo", "demo", id="triage.demo", tooltip="Open the bundled scenarios."),
        Binding("escape", "show_all", "show all", show=False, id="triage.show_all", tooltip="Clear the filters."),
    )

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options
        self._board = Board(options.threshold)
        self._all: Sequence[Row] = ()
        self._rows: Rows[Row] = Rows(self._draw_row)
        self._search = ""
        self._client: str | None = None
        self._project: Path | None = None
        self._has_scanned = False
        self.working = False

    def compose(self) -> ComposeResult:
        yield Panel(id="summary").add_class("head")
        yield Panel(id="heading")
        yield self._rows
        yield Panel(id="about")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._list()
        self.on_screen_resume()

    def on_screen_resume(self) -> None:
        if not self.working:
            self.working = True
            self._scan()

    @work(thread=True, group="scan")
    @cancellable
    def _scan(self) -> None:
        for rows in self._board.scan(self.app.clock(), check_cancelled):
            self.call_later(self._show, rows)
        self.call_later(self._scanned)

    def _show(self, rows: Sequence[Row]) -> None:
        self._all = rows
        self._list()

    def _scanned(self) -> None:
        if not self._has_scanned:
            self._follow()
        self.working, self._has_scanned = False, True
        self._list()

    @work(group="follow")
    async def _follow(self) -> None:
        async for _ in changes_or_ticks(session_folders(), seconds=3, recursive=True):
            if self.is_current:
                self.on_screen_resume()

    def _list(self) -> None:
        # Until the operator has moved, the cursor stays on top, where more urgent rows may yet arrive.
        current = self._rows.current if self._rows.cursor or self._has_scanned else None
        shown = [row for row in self._all if matches(row, self._search, self._client, self._project)]
        places = (index for index, row in enumerate(shown) if current and row.session.id == current.session.id)
        self._rows.when_empty = "No session passes the filters; esc clears them." if self._all else ""
        self._rows.show(shown, next(places, None))
        self.query_one("#summary", Panel).show(self._draw_summary)
        self.query_one("#heading", Panel).show(self._draw_heading)

    @on(Rows.Moved)
    def _moved(self) -> None:
        row = self._rows.current
        self.query_one("#about", Panel).show(lambda width: block(cell(part, width) for part in _about(row)))

    @on(Rows.Chosen)
    def action_open(self) -> None:
        if row := self._rows.current:
            self.app.push_screen(LoadingScreen(Visit(Path(row.session.path), self._options)))

    async def action_search(self) -> None:
        def accept(words: str) -> None:
            self._search = words
            self._list()

        await self.app.push_screen(AskScreen("Filter by title, project, model or id", self._search, accept))

    def action_client(self) -> None:
        choices = [None, *sorted({row.session.provider for row in self._all})]
        self._client = choices[(choices.index(self._client) + 1) % len(choices)]
        self._list()

    def action_here(self) -> None:
        self._project = None if self._project else Path.cwd()
        self._list()

    def action_show_all(self) -> None:
        self._search, self._client, self._project = "", None, None
        self._list()

    def action_demo(self) -> None:
        from ctxladder_tui.screens.demo import DemoScreen

        self.app.push_screen(DemoScreen())

    def _draw_summary(self, width: int) -> Content:
        filters = [
            self._search and f'"{self._search}"',
            self._client,
            f"in {self._project.name}" if self._project else "",
        ]
        active = " · ".join(filter(None, filters))
        count = f"{len(self._rows.items):,} of " * bool(active) + counted(len(self._all), "session")
        state = ", most urgent first" if self._has_scanned else " so far…"
        return spread(line(("ctxladder  ", "bold"), (count + state, MUTED)), (active, WARN), width)

    def _draw_heading(self, width: int) -> Content:
        if self._all or not self._has_scanned:
            names = _columns(width - 3, "TITLE", "PROJECT", "CLIENT", "AGE", "PRESSURE", "QUOTA TO", "VERDICT")
            return cell(line("  ", names), width).stylize(MUTED)
        places = ((f"  {folder}", MUTED) for folder in session_folders())
        return block(["No sessions found. Looked in:", *places, "", line("Press ", ("d", "bold"), " for the demo.")])

    def _draw_row(self, row: Row, width: int) -> Content:
        session, pressure, now = row.session, row.pressure, self.app.clock()
        out, full = bool(row.quota and row.quota.exhausted), bool(row.gate and row.gate.compact_required)
        colour = MUTED if row.successor else BAD if row.error or out else WARN if full or row.unknown_effect else GOOD
        meter: Part = ""
        if pressure:
            figure = f" {phrases.percent(pressure):>5}{'?' * row.provisional}"
            meter = line(bar(pressure.utilization_ratio, 20 if width >= _WIDE else 6, colour), figure)
        return _columns(
            width,
            line(
                ("↳ " * bool(session.exported_from), MUTED),
                (phrases.title(session), MUTED if row.successor else ""),
            ),
            phrases.project(session),
            (session.provider, MUTED),
            phrases.age(session.last_active, now),
            meter,
            (phrases.until(row.quota, now) if row.quota else "", BAD),
            (row.verdict, colour),
        )


def _columns(
    width: int, title: Part, project: Part, client: Part, age: str, meter: Part, quota: Part, verdict: Part
) -> Content:
    sizes = (20, 7, 5, 28, 14, 15) if width >= _WIDE else (9, 6, 4, 13, 8, 12)
    parts = (project, client, f"{age:>4}", meter, quota, verdict)
    cells = [cell(part, size) for part, size in zip(parts, sizes, strict=True)]
    return Content(" ").join([cell(title, width - sum(sizes) - len(sizes)), *cells])


def _about(row: Row | None) -> list[Part]:
    if row is None:
        return []
    session = row.session
    where = line(phrases.title(session), (f" · {phrases.origin(session)} · {session.id}", MUTED))
    if not (row.pressure and row.gate and row.quota):
        return [where, (row.error or "", BAD)]
    notes = [row.successor and f"Exported as {row.successor}.", phrases.PROVISIONAL * row.provisional]
    return [
        where,
        f"{row.gate.state} · {phrases.fullness(row.pressure)}",
        (" ".join(filter(None, notes)), MUTED),
    ]
