"""The export dialog: what to know first, the person's word, and then the resume command.

Each function that words one of these is given the width last, and yields lines.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.text import counted, rounded
from ctxladder_core.conversation.entry import Kind
from ctxladder_core.conversation.model import Finding
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.usecases.export import Exported, export_session
from ctxladder_core.usecases.inheritance import remember_agreement
from ctxladder_core.usecases.inspect import Inspection
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.workbench import Workbench, plan_result
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.screens.dialogs import Dialog
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, bar, beside, block, cell, line
from ctxladder_tui.widgets.panels import Panel

FROM_THE_DEMO = "This is a demo: it went to a scratch folder, where no agent will find it."


def before(inspection: Inspection, width: int) -> Iterator[Part]:
    """First what may change the person's mind, then what they get, then the detail."""
    report, check = inspection.report, inspection.report.export
    if report.diagnosis:
        yield (report.diagnosis.headline, f"bold {BAD}")
        yield report.diagnosis.remedy
        yield ""
    if not check.can_be_confirmed:
        yield ("This cannot be exported yet.", f"bold {BAD}")
        yield from filter(None, (check.reason, check.remedy))
        return
    if check.wider:
        yield from beside(("! ", f"bold {WARN}"), (check.wider, f"bold {WARN}"), width)
        yield from beside("  ", "Export all the same? A yes is remembered for this project, agent and limit.", width)
        yield ""
    if check.lifted_by_reconciling:
        yield from beside(("! ", f"bold {WARN}"), (check.reason, f"bold {WARN}"), width)
        vouched = "Export only if the agent has stopped and you have checked what it did. No open call is run again."
        yield from beside("  ", vouched, width)
        yield ""
    of_the_source = {*inspection.conversation.findings, *inspection.context.findings}
    told = report.diagnosis.finding() if report.diagnosis else None
    untold = (
        each for each in report.findings if each != told and not (check.wider and each.code == "PERMISSIONS_WIDER")
    )
    if warnings := [finding for finding in untold if finding not in of_the_source]:
        yield from _warnings(warnings, width)
        yield ""
    yield from _outcome(inspection)
    yield ""
    for heading, texts in phrases.resuming(report.context).items():
        for place, text in enumerate(texts):
            yield from beside((f"{'' if place else heading:<8}", MUTED), phrases.label(text, report.session), width)
    steps = [step for step in report.context.steps if step.saved_tokens > 0]
    removed = (line(cell(phrases.rung_name(step), 22), (phrases.effect(step), MUTED)) for step in steps)
    kept = "`ctxladder recall` brings it back" if inspection.options.store else "nothing is stored"
    yield from _section(f"Taken out to fit; {kept}", removed, width)
    yield from _section("Not carried over", ((phrases.loss(loss), MUTED) for loss in report.context.losses), width)
    found = (each for each in report.findings if each in of_the_source and each != told)
    notes = (line((f"{phrases.place(each)}  ", WARN), (each.message, MUTED)) for each in found)
    yield from _section("Found in the source", notes, width)


def _outcome(inspection: Inspection) -> Iterator[Part]:
    report, context = inspection.report, inspection.report.context
    smaller = f", down from {rounded(context.tokens_before)}" if context.tokens_after < context.tokens_before else ""
    yield (f"The export holds about {rounded(context.tokens_after)} tokens of history{smaller}.", "bold")
    prompts = f"{context.prompts_kept:,} of your {counted(report.history.turns, 'prompt')}"
    masked = ", apart from secrets" if context.secrets_masked else ""
    yield f"It keeps {prompts} word for word{masked}. The original is not changed."
    if dropped := _dropped(inspection):
        yield dropped
    if marked := plan_result(inspection, 0):
        yield f"Your marks: {marked[0].lower()}{marked[1:]}"
    if report.hand_over:
        yield "A note at its end tells the next model where the work stands."


def _dropped(inspection: Inspection) -> str:
    """A rung may drop the work of a turn, and spare its prompt."""
    changes = (change for step in inspection.context.steps for change in step.changes)
    gone = [
        entry.kind for change in changes if change.fate is Fate.DROPPED and not change.after for entry in change.before
    ]
    if turns := gone.count(Kind.PROMPT):
        return f"It drops {counted(turns, 'whole turn')}."
    return "No whole turn goes: where older work is dropped, its prompt stays." if gone else ""


def _warnings(findings: Iterable[Finding], width: int) -> Iterator[Part]:
    for finding in findings:
        yield from beside(("! ", f"bold {WARN}"), (finding.message, WARN), width)


def _section(heading: str, items: Iterable[Part], width: int) -> Iterator[Part]:
    if lines := [each for item in items for each in beside(("· ", MUTED), item, width)]:
        yield from ("", heading)
        yield from lines


def progress(doing: str, share: float, width: int) -> Iterator[Part]:
    yield f"{doing}…"
    yield bar(share, width, MAIN)


def failure(error: CtxladderError, width: int) -> Iterator[Part]:
    yield ("Nothing was written.", f"bold {BAD}")
    yield error.message


def after(inspection: Inspection, exported: Exported, is_demo: bool, width: int) -> Iterator[Part]:
    yield line(("✓ Written", f"bold {GOOD}"), " as ", exported.title)
    if exported.resume_command:
        yield from ("", "Resume it with this command, which is printed again when you quit:", "")
        yield (exported.resume_command, f"bold {MAIN}")
        yield from ("", (exported.path, MUTED))
    else:
        yield from ("", "It is a document to read, or to give to any model:", "")
        yield (exported.path, f"bold {MAIN}")
    if is_demo:
        yield (FROM_THE_DEMO, WARN)
    else:
        yield from _warnings((each for each in exported.findings if each not in inspection.report.findings), width)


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
        self._inspection, check = inspection, inspection.report.export
        self._can_confirm = check.can_be_confirmed
        confirm = self.query_one("#confirm", Button)
        vouched = "I have checked: export" if check.lifted_by_reconciling else "Export"
        confirm.label = f"y  {vouched}{' all the same' if check.wider else ''}"
        confirm.variant = "success" if check.allowed else "warning"
        self.query_one(".dialog").border_title = f"Export to {inspection.context.target.title}"
        self._say(partial(before, inspection))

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
        self._say(partial(progress, "Writing", 0))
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
                remember_agreement(inspection.context.target, inspection.source.machine)
            progress = throttled(self._reporter("Writing"))
            exported = export_session(inspection, reconciled=True, allow_wider=True, progress=progress)
        except CtxladderError as error:
            self.call_later(self._failed, error)
        else:
            self.app.exports.append(exported)
            self.call_later(self._done, inspection, exported)

    def _reporter(self, doing: str) -> Callable[[float], object]:
        return lambda share: self.call_later(self._say, partial(progress, doing, share))

    def _failed(self, error: CtxladderError) -> None:
        self._is_writing = self._quits_next = False
        self._say(partial(failure, error))

    def _done(self, inspection: Inspection, exported: Exported) -> None:
        self._exported, self._is_writing = exported, False
        self._say(partial(after, inspection, exported, self.app.is_from_the_demo(exported)))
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
        self._say(partial(progress, "Planning", 0))
        self._inspect()

    @work(thread=True, description="inspect")
    @cancellable
    def _inspect(self) -> None:
        progress = throttled(self._reporter("Planning"))
        try:
            if self._bench:
                view = next(self._bench.views(self._options, {}, progress, None))
            else:
                self._bench = Workbench(self._location, self._options, self.app.machine, self.app.clock)
                view = self._bench.first_view(progress)
        except CtxladderError as error:
            self.call_later(self._failed, error)
        else:
            self.call_later(self._offer, view.inspection)
