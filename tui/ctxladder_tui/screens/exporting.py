"""The export dialog: what will be lost, the operator's word, and then the resume command."""

from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from ctxladder_core.facade.basics import CtxladderError, counted
from ctxladder_core.facade.exporting import Exported, export_session
from ctxladder_core.facade.reports import Inspection, Report
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.widgets.drawing import BAD, GOOD, MUTED, WARN, Part, block, line


class ExportScreen(ModalScreen[None]):
    """It exports the very inspection that it shows, whatever the source does meanwhile."""

    app = getters.app(Ctxladder)
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        Binding("y", "confirm"),
        Binding("c", "copy"),
        Binding("escape,n", "dismiss"),
        Binding("q", "app.quit"),
    ]

    def __init__(self, inspection: Inspection, folder: Path | None) -> None:
        super().__init__()
        self._inspection, self._folder = inspection, folder
        allowance = inspection.report.export
        self._can_confirm = allowance.allowed or allowance.lifted_by_reconciling
        self._exported: Exported | None = None

    def compose(self) -> ComposeResult:
        report = self._inspection.report
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = f"Export to {report.context.target}"
            with VerticalScroll():
                yield Static(block(_preview(report) if self._can_confirm else _refusal(report)), id="story")
            with Horizontal(classes="buttons"):
                if self._can_confirm:
                    word = "y  Export" if report.export.allowed else "y  I have checked: export"
                    yield Button(word, "success" if report.export.allowed else "warning", id="confirm", compact=True)
                yield Button("c  Copy the command", id="copy", compact=True)
                yield Button("esc  Close", id="dismiss", compact=True)

    @on(Button.Pressed)
    async def _pressed(self, event: Button.Pressed) -> None:
        await self.run_action(str(event.button.id))

    def action_confirm(self) -> None:
        if self._can_confirm:
            self._can_confirm = False
            self.query_one("#confirm").display = False
            self._say(["Writing…"])
            self._export()

    def action_copy(self) -> None:
        if self._exported:
            self.app.copy_to_clipboard(self._exported.resume_command)
            self.query_one("#copy", Button).label = "Sent to the terminal's clipboard"

    @work(thread=True)
    @cancellable
    def _export(self) -> None:
        out = self._folder / f"export-{uuid4().hex[:8]}.jsonl" if self._folder else None
        progress = throttled(lambda share: self.call_later(self._say, [f"Writing… {share:.0%}"]))
        try:
            exported = export_session(self._inspection, out, reconciled=True, progress=progress)
        except CtxladderError as error:
            self.call_later(self._say, [("Nothing was written.", f"bold {BAD}"), error.message])
        else:
            self.app.exports.append(exported)
            self.call_later(self._done, exported)

    def _done(self, exported: Exported) -> None:
        self._exported = exported
        self.query_one("#copy").display = True
        news = [finding.message for finding in exported.findings if finding not in self._inspection.report.findings]
        if self._folder:
            news = ["This is a demo. The command would add it to your client's sessions."]
        self._say(
            [
                line(("✓ Written", f"bold {GOOD}"), " as ", exported.title),
                (exported.path, MUTED),
                *((message, WARN) for message in news),
                "",
                "Resume it with this command, which is printed again when you quit:",
                "",
                (exported.resume_command, "bold"),
            ]
        )

    def _say(self, lines: list[Part]) -> None:
        self.query_one("#story", Static).update(block(lines))


def _refusal(report: Report) -> list[Part | None]:
    return [("This cannot be exported yet.", f"bold {BAD}"), report.export.reason, report.export.remedy]


def _preview(report: Report) -> Iterator[Part]:
    context = report.context
    if not report.export.allowed:
        yield (report.export.reason, f"bold {WARN}")
        yield "By exporting you state that the client has stopped and that you checked what its open calls did."
        yield 'Each is closed as "outcome unknown, not retried".'
        yield ""
    yield (f"A new session: {phrases.sizes(context)}.", "bold")
    prompts = f"{context.prompts_kept:,} of {counted(report.history.turns, 'prompt')}"
    yield f"{prompts} kept word for word. The source is not changed."
    if steps := [step for step in context.steps if step.units]:
        yield ""
        yield "Removed, and kept for `ctxladder recall`:"
        yield from (line(f"  {phrases.rung_name(step):<20}", (phrases.effect(step), MUTED)) for step in steps)
    if context.losses:
        yield ""
        yield "Not carried:"
        yield from ((f"  {phrases.loss(loss)}", MUTED) for loss in context.losses)
    if report.findings:
        yield ""
        yield "Found in the source:"
        yield from (line((f"  {phrases.place(found)}  ", WARN), (found.message, MUTED)) for found in report.findings)
