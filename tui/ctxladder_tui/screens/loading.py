"""One request to a session: what the inspector is asked to open.

The first frame. It needs nothing of the core, which a worker imports and runs behind it.
"""

from collections.abc import Callable
from functools import partial

from textual import getters, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen

from ctxladder_core.base.errors import CtxladderError
from ctxladder_tui import free_closed_sessions
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.widgets.drawing import MAIN, MUTED, bar, block, cell
from ctxladder_tui.widgets.panels import Panel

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
        self.call_after_refresh(self._load)

    def _draw(self, share: float) -> None:
        name = f"Reading {self._request.path.name}"
        self.query_one(Panel).show(
            lambda width: block([cell(name, width), bar(share, width, MAIN), ("esc cancels", MUTED)])
        )

    @work(thread=True)
    @cancellable
    def _load(self) -> None:
        from ctxladder_core.usecases.workbench import Workbench
        from ctxladder_tui.inspector.screen import InspectorScreen

        free_closed_sessions()
        try:
            bench = Workbench(self._request.path, self._request.options, self._request.machine, self.app.clock)
            view = bench.first_view(throttled(partial(self.call_later, self._draw)))
        except CtxladderError as error:
            self.call_later(self._end, partial(self._fail, error))
        else:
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
