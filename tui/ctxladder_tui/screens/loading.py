"""The first frames of a session: a bar while it is read, and then its pressure and breakdown while the ladder runs.

The very first needs nothing of the core, which a worker imports and runs behind it.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from textual import getters, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen

from ctxladder_core.base.errors import CtxladderError
from ctxladder_tui import free_closed_sessions
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import after_drawing, cancellable, draw_first, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.widgets.drawing import MAIN, MUTED, bar, block, cell
from ctxladder_tui.widgets.panels import Panel

if TYPE_CHECKING:
    from ctxladder_core.usecases.inspect import Survey

_RETRY_SECONDS = 0.01


class LoadingScreen(Screen[None]):
    app = getters.app(Ctxladder)
    BINDINGS = [Binding("escape", "cancel", "cancel", id="loading.cancel", tooltip="Stop reading.")]

    def __init__(self, request: OpenRequest) -> None:
        super().__init__()
        self._request = request
        self._has_ended = False

    def compose(self) -> ComposeResult:
        yield Panel()

    def on_mount(self) -> None:
        self._draw(0)
        after_drawing(self, self._load)

    def _draw(self, share: float) -> None:
        name = f"Reading {self._request.path.name}"
        self.query_one(Panel).show(
            lambda width: block([cell(name, width), bar(share, width, MAIN), ("esc cancels", MUTED)])
        )

    def _draw_survey(self, survey: "Survey", share: float = 0) -> None:
        from ctxladder_tui.inspector.verdict import first_look

        activity, threshold = f"Planning… {share:.0%}, esc cancels", self._request.options.threshold
        self.add_class("-surveyed").query_one(Panel).show(partial(first_look, survey, threshold, activity))

    @work(thread=True)
    @cancellable
    def _load(self) -> None:
        from ctxladder_core.usecases.workbench import Workbench

        try:
            bench = Workbench(self._request.path, self._request.options, self._request.machine, self.app.clock)
            free_closed_sessions()
            survey = bench.survey(throttled(partial(self.call_later, self._draw)))
            draw_first(self, partial(self._draw_survey, survey))
            view = bench.first_view(throttled(partial(self.call_later, self._draw_survey, survey)), survey)
        except CtxladderError as error:
            self.call_later(self._end, partial(self._fail, error))
            return
        from ctxladder_tui.inspector.screen import InspectorScreen

        self.call_later(
            self._end, lambda: self.app.switch_screen(InspectorScreen(bench, view, self._request, LoadingScreen))
        )

    def _end(self, leave: Callable[[], object]) -> None:
        """Loading ends once, by its result or by Esc, whichever is first."""
        if not self.app.screen.is_mounted:  # Closed now, it would still be mounted, without its widgets.
            self.set_timer(_RETRY_SECONDS, partial(self._end, leave))
        elif not self._has_ended:
            self._has_ended = True
            while self.app.screen is not self:  # The help page or the palette is open.
                self.app.pop_screen()
            leave()

    def _fail(self, error: CtxladderError) -> None:
        from ctxladder_tui.screens.dialogs import tell

        if self.app.can_go_back:
            tell(self, error)
            self.app.pop_screen()
        else:
            self.app.exit(error)

    def action_cancel(self) -> None:
        self._end(self.app.pop_screen if self.app.can_go_back else self.app.exit)
