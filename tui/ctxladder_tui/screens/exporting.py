"""The dialogs that end in the action: going on with a piece of work, and exporting it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Button, Input

from ctxladder_core.base.errors import CtxladderError, Refusal
from ctxladder_core.base.progress import Progress
from ctxladder_core.status.threads import Work
from ctxladder_core.usecases.accounts import title_of
from ctxladder_core.usecases.export import Exported, export_with_consent
from ctxladder_core.usecases.finding import SessionIndex, remember_choice
from ctxladder_core.usecases.go import Action, Going, Move, obstacle_to_starting
from ctxladder_core.usecases.inspect import Inspection
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.project import why_unclear, work_named
from ctxladder_core.usecases.workbench import Workbench
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.launching import circumstances
from ctxladder_tui.screens import export_words as words
from ctxladder_tui.screens.dialogs import Dialog
from ctxladder_tui.widgets.drawing import MUTED, Part, block, cell, line
from ctxladder_tui.widgets.panels import LineInput, Panel
from ctxladder_tui.widgets.rows import Rows

_MOST_TARGETS_SHOWN = 6
_OTHER_ROWS = 6


class _Busy(Dialog):
    """A dialog that a worker fills."""

    app = getters.app(Ctxladder)

    def _say(self, lines: Callable[[int], Iterable[Part]]) -> None:
        self.query_one("#words", Panel).show(lambda width: block(lines(width)))

    def _reporter(self, doing: str) -> Progress:
        return throttled(lambda share: self.call_later(self._say, partial(words.progress, doing, share)))


class GoScreen(_Busy):
    """Decides as `ctxladder go` does. A resume starts at once; an export opens its dialog first."""

    BINDINGS = [Binding("escape,enter,q", "close")]

    def __init__(self, request: OpenRequest) -> None:
        super().__init__()
        self._request = request

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Go on", "esc closes"
            yield Panel(id="words")

    def on_mount(self) -> None:
        self._say(partial(words.progress, "Deciding", 0))
        self._decide()

    @work(thread=True, description="go")
    @cancellable
    def _decide(self) -> None:
        request, progress = self._request, self._reporter("Deciding")
        try:
            with SessionIndex(request.machine) as index:
                works = work_named(str(request.path), index, self.app.clock(), request.options.threshold)
                if len(works) > 1:
                    raise Refusal("AMBIGUOUS", f"{why_unclear(works)} Press R on one of them in the list.")
                move = Move(works[0], request.options, index, circumstances(), progress=progress)
                if move.action is Action.RESUME:
                    move.refuse_if_unstartable()
                going = None if move.action is Action.EXPORT else move.preview()
                self.call_later(self._decided, move, going, move.notes())
        except CtxladderError as error:
            self.call_later(self._say, partial(words.failure, error))

    def _decided(self, move: Move, going: Going | None, notes: list[str]) -> None:
        if not self.is_active:
            return
        if going is None:
            request = replace(self._request, path=Path(move.work.source.session.path), options=move.options)
            if request.path != self._request.path.absolute() and move.work.head is move.work.source:
                notes = ["The work has gone on in a later session, so this is an export of that one.", *notes]
            self.app.switch_screen(ExportScreen(request, notes=notes, chosen=move.work))
        elif going.commands:
            remember_choice(move.work, self._request.machine)
            self.app.depart(going, move.work.head.session)
        else:
            self._say(lambda width: [going.reason, "", ("`ctxladder go --wait` waits; e exports all the same.", MUTED)])


class ExportScreen(_Busy):
    """It exports the very inspection that it shows, whatever the source does meanwhile.

    While it writes it stays open, and `q` waits for it, so that no session is written unseen. Enter starts the agent,
    but is never taken for the person's word on open calls or on wider permissions.
    """

    AUTO_FOCUS = "Rows"
    BINDINGS = [
        Binding("enter", "start", priority=True),
        Binding("y", "confirm"),
        Binding("t", "target"),
        Binding("c", "copy"),
        Binding("pagedown", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("escape,n", "close"),
        Binding("q", "quit"),
    ]

    def __init__(
        self,
        request: OpenRequest,
        opened: tuple[Workbench, Inspection] | None = None,
        notes: Sequence[str] = (),
        chosen: Work | None = None,
    ) -> None:
        """Unless the session is `opened`, it is read here. `chosen` is the head that the person pressed R on."""
        super().__init__()
        self._request, self._notes, self._chosen = request, notes, chosen
        self._bench = opened[0] if opened else None
        self._inspection = opened[1] if opened else None
        self._options = self._inspection.options if self._inspection else request.options
        self._targets: Rows[str] = Rows(self._draw_target)
        self._note = LineInput(self._options.note, "tab: add your own words for the next model", compact=True)
        self._exported: Exported | None = None
        self._is_writing = self._quits_next = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "Export"
            yield self._targets
            with VerticalScroll(can_focus=False):
                yield Panel(id="words")
            yield self._note
            with Horizontal(classes="buttons"):
                yield Button("enter  Start", "success", id="start", compact=True)
                yield Button("y  Export", id="confirm", compact=True)
                yield Button("c  Copy", id="copy", compact=True)
                yield Button("esc  Close", id="close", compact=True)

    def on_mount(self) -> None:
        if self._inspection:
            self._offer(self._inspection)
        else:
            self._plan()

    def on_resize(self) -> None:
        """The words get all the height that the rest of the dialog leaves."""
        self._targets.styles.height = rows = min(len(self._targets.items), _MOST_TARGETS_SHOWN)
        self.query_one(VerticalScroll).styles.max_height = max(1, self.app.size.height - rows - _OTHER_ROWS)

    def _draw_target(self, name: str, width: int) -> Content:
        note = self._bench.remarks.get(name, "") if self._bench else ""
        return cell(line(cell(title_of(name), 28), (note, MUTED)), width)

    def _plan(self) -> None:
        self._inspection = None
        self._say(partial(words.progress, "Planning", 0))
        self._inspect(self._options)

    @work(thread=True, exclusive=True, group="inspect", description="inspect")
    @cancellable
    def _inspect(self, options: Options) -> None:
        progress, bench = self._reporter("Planning"), self._bench
        try:
            if bench:
                with closing(bench.views(options, {}, progress, None)) as views:
                    view = next(views)
            else:
                bench = Workbench(self._request.path, options, self._request.machine, self.app.clock)
                view = bench.first_view(progress)
        except CtxladderError as error:
            self.call_later(self._failed, error)
        else:
            self.call_later(self._planned, options, bench, view.inspection)

    def _planned(self, options: Options, bench: Workbench, inspection: Inspection) -> None:
        if options is self._options:
            self._bench, self._options = bench, inspection.options
            self._offer(inspection)

    def _offer(self, inspection: Inspection) -> None:
        assert self._bench
        self._inspection, check, names = inspection, inspection.report.export, self._bench.targets
        self._targets.show(names, names.index(str(self._options.to)))
        self.on_resize()
        vouched = "I have checked: export" if check.lifted_by_reconciling else "Export"
        only = " only" if check.allowed and self._can_start else " all the same" if check.wider else ""
        confirm = self.query_one("#confirm", Button)
        confirm.label = f"y  {vouched}{only}"
        confirm.variant = "warning" if not check.allowed else "default" if self._can_start else "success"
        self.query_one("#start", Button).label = Content(f"enter  Start {inspection.target.title}")
        self.query_one(".dialog").border_title = line(f"Export to {inspection.target.title}")
        self.query_one(".dialog").border_subtitle = "↑↓ target · pgdn more"
        self._say(partial(words.before, inspection, self._notes))

    @property
    def _can_start(self) -> bool:
        return self._inspection is not None and not obstacle_to_starting(self._inspection.target, self._request.machine)

    def _say(self, lines: Callable[[int], Iterable[Part]]) -> None:
        super()._say(lines)
        self._targets.display = bool(self._targets.items) and not (self._is_writing or self._exported)
        self._note.display = self._targets.display
        for button in self.query(Button):
            button.display = self.check_action(str(button.id), ()) and (button.id != "start" or self._can_start)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        check = None if self._is_writing or not self._inspection else self._inspection.report.export
        possible = {
            "start": self.focused is self._note or (check and (self._can_start if self._exported else check.allowed)),
            "confirm": check and check.can_be_confirmed and not self._exported,
            "target": self._targets.display,
            "copy": self._exported,
            "close": not self._is_writing,
        }
        return bool(possible.get(action, True))

    @on(Button.Pressed)
    async def _pressed(self, event: Button.Pressed) -> None:
        await self.run_action(str(event.button.id))

    @on(Rows.Moved)
    def _moved(self) -> None:
        if self._bench and self._targets.display and (name := self._targets.current) not in (None, self._options.to):
            self._options = self._bench.with_target(self._options, str(name))
            self._plan()

    @on(Input.Blurred)
    def _take_the_note(self) -> bool:
        """True if it has changed, so that the export has to be planned again."""
        if self._is_writing or self._exported or self._note.value.strip() == self._options.note:
            return False
        try:
            self._options = replace(self._options, note=self._note.value)
        except CtxladderError as error:
            self._failed(error)
        else:
            self._plan()
        return True

    def action_target(self) -> None:
        self._targets.action_jump(self._targets.cursor + 1)

    def action_page(self, direction: int) -> None:
        scroller = self.query_one(VerticalScroll)
        scroller.scroll_relative(y=direction * max(1, scroller.size.height - 1))

    def action_start(self) -> None:
        """In the field, Enter only ends the note."""
        if self.focused is self._note:
            self._note.call_later(self.set_focus, self._targets)  # Behind the keys that it has yet to handle.
        else:
            self.action_confirm(starts=self._can_start)

    def action_confirm(self, starts: bool = False) -> None:
        # A target that has just been moved to is not planned yet.
        if (
            self.is_active
            and not self._take_the_note()
            and self._inspection
            and self._targets.current == self._options.to
        ):
            self._is_writing = True
            self._say(partial(words.progress, "Writing", 0))
            self._export(self._inspection, starts)

    def action_copy(self) -> None:
        assert self._exported
        self.app.copy(self._exported.resume_command or self._exported.path)

    def action_quit(self) -> None:
        self._quits_next = True
        if not self._is_writing:
            self.app.exit()

    @work(thread=True, description="export")
    @cancellable
    def _export(self, inspection: Inspection, starts: bool) -> None:
        machine, going = self._request.machine, None
        try:
            if starts:
                with SessionIndex(machine) as index:
                    move = Move.of_export(inspection, index, self.app.clock(), circumstances())
                    going, exported = move.carry_out(True, self._reporter("Writing")), move.exported
                remember_choice(self._chosen or move.work, machine)
            else:
                exported = export_with_consent(inspection, progress=self._reporter("Writing"))
        except CtxladderError as error:
            self.call_later(self._failed, error)
        else:
            self.app.exports += filter(None, [exported])
            self.call_later(self._done, inspection, exported, going)

    def _failed(self, error: CtxladderError) -> None:
        self._is_writing = self._quits_next = False
        self._inspection = None
        self._say(partial(words.failure, error))

    def _done(self, inspection: Inspection, exported: Exported | None, going: Going | None) -> None:
        self._exported, self._is_writing = exported, False
        if self._quits_next:
            self.app.exit()
        elif going:
            self.app.depart(going, inspection.report.session)
        elif exported:
            self.query_one(".dialog").border_subtitle = ""
            self._say(partial(words.after, inspection, exported, self.app.is_from_the_demo(exported)))
