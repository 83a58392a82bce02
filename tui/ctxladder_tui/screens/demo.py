"""The list of bundled scenarios."""

from textual import getters, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from ctxladder_demo.scenarios import SCENARIOS, Scenario
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.bindings import in_order
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.visit import Visit
from ctxladder_tui.widgets.drawing import MUTED, block, cell, line
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.rows import Rows


def staged(scenario: Scenario, app: Ctxladder) -> LoadingScreen:
    folder = app.scratch_folder()
    return LoadingScreen(Visit(*scenario.stage(folder, app.clock()), scenario.sentence, folder))


class DemoScreen(Screen[None]):
    app = getters.app(Ctxladder)
    BINDINGS = in_order(
        Binding("enter", "open", "open", id="demo.open", tooltip="Open the scenario in the inspector."),
        Binding("escape", "back", "back", show=False, id="demo.back", tooltip="Go back."),
    )

    def compose(self) -> ComposeResult:
        self._rows: Rows[Scenario] = Rows(_draw)
        head = [("ctxladder demo", "bold"), ("Scripted sessions, read and judged like real ones.", MUTED)]
        yield Static(block(head), classes="head")
        yield self._rows
        yield Panel(id="about")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._rows.show(list(SCENARIOS.values()))

    @on(Rows.Moved)
    def _moved(self) -> None:
        if scenario := self._rows.current:
            self.query_one("#about", Panel).show(lambda width: line(scenario.sentence))

    @on(Rows.Chosen)
    def action_open(self) -> None:
        if scenario := self._rows.current:
            self.app.push_screen(staged(scenario, self.app))

    def action_back(self) -> None:
        if self.app.can_go_back:
            self.app.pop_screen()


def _draw(scenario: Scenario, width: int) -> Content:
    return line(cell((scenario.name, "bold"), 18), (scenario.sentence, MUTED))
