"""The gallery: the bundled scenarios, by what each shows, with the real verdict on the selected one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import mkdtemp

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer, Static

from ctxladder_core.usecases.workbench import Workbench
from ctxladder_core.usecases.workbench_view import View
from ctxladder_demo.scenarios import SCENARIOS, Scenario, after
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.inspector.advice import advice
from ctxladder_tui.inspector.verdict import verdict_strip
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.widgets.drawing import MAIN, MUTED, Part, block, line
from ctxladder_tui.widgets.panels import Panel, fit_to_terminal, in_order
from ctxladder_tui.widgets.rows import Column, Rows, Table

_TOUR = list(SCENARIOS.values())
_OPENERS = {scenario.group: scenario for scenario in reversed(_TOUR)}
_WITH_SENTENCES = 140
_IN_WORDS = {
    **phrases.OUTCOMES,
    **phrases.GATE_STATES,
    "AUTHORIZED_POTENTIALLY_SUFFICIENT": "allowed, and it may be enough",
    "AUTHORIZED_DEFINITELY_INSUFFICIENT": "allowed, but it is not enough",
    "PLAN_REJECTED": "refused",
    "STALE_INVENTORY": "out of date",
    "REQUEST_REFUSED": "the server refuses the session",
    "BAD_LINE": "the file is damaged",
}
_COLUMNS: list[Column[Scenario]] = [
    Column("GROUP", lambda each: (each.group, f"bold {MAIN}") if _OPENERS[each.group] is each else "", 16),
    Column("SCENARIO", lambda each: (each.name, "bold"), 18),
    Column("SHOWS", lambda each: _IN_WORDS[each.result], shown_below=_WITH_SENTENCES),
    Column("SHOWS", lambda each: each.result, 34, shown_from=_WITH_SENTENCES),
    Column("WHAT HAPPENED", lambda each: (each.sentence, MUTED), shown_from=_WITH_SENTENCES),
]


def staged(scenario: Scenario, app: Ctxladder, reached: Callable[[Scenario], object] = str) -> LoadingScreen:
    """The inspector on a scenario. `reached` is told of each that the person steps on to from there."""
    machine = app.demo_machine()

    def request(each: Scenario) -> OpenRequest:
        reached(each)
        path, options = each.stage(Path(mkdtemp(dir=machine.home)), app.clock())
        return OpenRequest(
            path, options, machine, note=each.sentence, tab=each.tab, following=lambda: request(after(each))
        )

    return LoadingScreen(request(scenario))


class GalleryScreen(Screen[None]):
    app = getters.app(Ctxladder)
    BINDING_GROUP_TITLE = "Gallery"
    BINDINGS = in_order(
        Binding("enter", "open", "open", id="demo.open", tooltip="Open the scenario. There, > goes to the next."),
        Binding("escape", "back", "back", id="demo.back", tooltip="Go back to the story."),
    )

    def __init__(self) -> None:
        super().__init__()
        self._table: Table[Scenario] = Table()
        self._about = Panel("Preview", id="about")
        self._views: dict[Scenario, View] = {}

    def compose(self) -> ComposeResult:
        fit_to_terminal(self)
        purpose = ("Scripted sessions, read and judged like real ones.", MUTED)
        yield Static(line(("ctxladder gallery  ", f"bold {MAIN}"), purpose), classes="head")
        yield self._table
        yield self._about
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._machine = self.app.demo_machine()
        self._table.styles.max_height = len(_TOUR) + 3
        self._table.show(_TOUR, _COLUMNS)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or self.app.can_go_back

    @on(Rows.Moved)
    def _moved(self) -> None:
        scenario = _TOUR[self._table.rows.cursor]
        self._about.border_title = line(f"{scenario.group}: {scenario.result}")
        self._about.show(lambda width: block(self._preview(scenario, width)))
        if scenario not in self._views:
            self._inspect(scenario)

    @work(thread=True, exclusive=True, description="inspect")
    @cancellable
    def _inspect(self, scenario: Scenario) -> None:
        path, options = scenario.stage(Path(mkdtemp(dir=self._machine.home)), self.app.clock())
        self._views[scenario] = Workbench(path, options, self._machine, self.app.clock).first_view(throttled())
        self.post_message(Rows.Moved(self._table.rows))

    def _preview(self, scenario: Scenario, width: int) -> Iterator[Part]:
        yield scenario.sentence
        if view := self._views.get(scenario):
            yield ""
            yield verdict_strip(view, "", width)
            if self.has_class("-wide"):
                yield ""
                yield advice(view)

    @on(Rows.Chosen)
    def action_open(self) -> None:
        rows = self._table.rows
        self.app.push_screen(staged(_TOUR[rows.cursor], self.app, lambda each: rows.move_to(_TOUR.index(each))))

    def action_back(self) -> None:
        self.app.pop_screen()
