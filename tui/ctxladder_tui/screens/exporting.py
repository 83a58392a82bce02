"""The export dialog: what to know first, the person's word, and then the resume command."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button

from ctxladder_core.facade.basics import CtxladderError, Options
from ctxladder_core.facade.exporting import Exported, export_session, remember_agreement
from ctxladder_core.facade.reports import Inspection
from ctxladder_core.facade.workbench import Workbench
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.screens import export_story as story
from ctxladder_tui.screens.dialogs import Dialog
from ctxladder_tui.widgets.drawing import Part, block
from ctxladder_tui.widgets.panel import Panel


class ExportScreen(Dialog):
    """It exports the very inspection that it shows, whatever the source does meanwhile.

    While it writes it stays open, and `q` waits for it, so that no session is written unseen.
    """

    app = getters.app(Ctxladder)
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        Binding("y", "confirm"),
        Binding("c", "copy"),
        Binding("escape,n", "close"),
        Binding("q", "quit"),
    ]

    def __init__(self, inspection: Inspection | None) -> None:
        super().__init__()
        self._inspection = inspection
        self._exported: Exported | None = None
        self._can_confirm = self._is_writing = self._quits_next = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog"):
            with VerticalScroll():
                yield Panel()
            with Horizontal(classes="buttons"):
                yield Button("y  Export", "success", id="confirm", compact=True)
                yield Button("t  Another target", id="target", compact=True)
                yield Button("c  Copy", id="copy", compact=True)
                yield Button("esc  Close", id="close", compact=True)

    def on_mount(self) -> None:
        if self._inspection:
            self._offer(self._inspection)

    def _offer(self, inspection: Inspection) -> None:
        self._inspection, allowance = inspection, inspection.report.export
        self._can_confirm = allowance.can_be_confirmed
        confirm = self.query_one("#confirm", Button)
        vouched = "I have checked: export" if allowance.lifted_by_reconciling else "Export"
        confirm.label = f"y  {vouched}{' all the same' if allowance.wider else ''}"
        confirm.variant = "success" if allowance.allowed else "warning"
        self.query_one(".dialog").border_title = f"Export to {inspection.context.target.title}"
        self._say(partial(story.before, inspection))

    def _say(self, lines: Callable[[int], Iterable[Part]]) -> None:
        self.query_one(Panel).show(lambda width: block(lines(width)))
        for button in self.query(Button):
            button.display = bool(self.check_action(str(button.id), ()))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        possible = {
            "confirm": self._can_confirm,
            "target": False,
            "copy": self._exported is not None,
            "close": not self._is_writing,
        }
        return possible.get(action, True)

    @on(Button.Pressed)
    async def _pressed(self, event: Button.Pressed) -> None:
        await self.run_action(str(event.button.id))

    def action_confirm(self) -> None:
        if not (self.is_active and self._inspection):
            return
        self._can_confirm, self._is_writing = False, True
        self._say(partial(story.progress, "Writing", 0))
        self._export(self._inspection)

    def action_copy(self) -> None:
        assert self._exported
        self.app.copy_to_clipboard(self._exported.resume_command or self._exported.path)
        self.query_one("#copy", Button).label = "Sent to the terminal's clipboard"

    def action_quit(self) -> None:
        self._quits_next = True
        if not self._is_writing:
            self.app.exit()

    @work(thread=True, description="export")
    @cancellable
    def _export(self, inspection: Inspection) -> None:
        try:
            if inspection.report.export.wider:
                remember_agreement(inspection.context.target)
            progress = throttled(self._reporter("Writing"))
            exported = export_session(inspection, reconciled=True, allow_wider=True, progress=progress)
        except CtxladderError as error:
            self.call_later(self._failed, error)
        else:
            self.app.exports.append(exported)
            self.call_later(self._done, inspection, exported)

    def _reporter(self, doing: str) -> Callable[[float], object]:
        return lambda share: self.call_later(self._say, partial(story.progress, doing, share))

    def _failed(self, error: CtxladderError) -> None:
        self._is_writing = self._quits_next = False
        self._say(partial(story.failure, error))

    def _done(self, inspection: Inspection, exported: Exported) -> None:
        self._exported, self._is_writing = exported, False
        self._say(partial(story.after, inspection, exported, self.app.is_from_the_demo(exported)))
        if self._quits_next:
            self.app.exit()


class RowExportScreen(ExportScreen):
    """The same for a session that has not been opened: it is read here, and the target is chosen here."""

    BINDINGS = [Binding("t", "target")]

    def __init__(self, location: Path, options: Options) -> None:
        super().__init__(None)
        self._location, self._options = location, options
        self._bench: Workbench | None = None

    def on_mount(self) -> None:
        self.query_one(".dialog").border_title = "Export"
        self._plan()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "target":
            return bool(self._inspection) and not (self._is_writing or self._exported)
        return super().check_action(action, parameters)

    def action_target(self) -> None:
        assert self._bench and self._inspection
        self._options = self._bench.with_next_target(self._inspection.options)
        self._plan()

    def _plan(self) -> None:
        self._inspection, self._can_confirm = None, False
        self._say(partial(story.progress, "Planning", 0))
        self._inspect()

    @work(thread=True, description="inspect")
    @cancellable
    def _inspect(self) -> None:
        progress = throttled(self._reporter("Planning"))
        try:
            if self._bench:
                view = next(self._bench.views(self._options, {}, progress, None))
            else:
                self._bench = Workbench(self._location, self._options, self.app.clock)
                view = self._bench.first_view(progress)
        except CtxladderError as error:
            self.call_later(self._failed, error)
        else:
            self.call_later(self._offer, view.inspection)
