"""The Note & capsule tab: the hand-over note for the next model and the capsule for a host, to read, copy or save."""

import re
from collections.abc import Iterator
from functools import partial

from textual import getters
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.widget import Widget

from ctxladder_core.usecases.inspect import Report
from ctxladder_core.usecases.workbench import save_text
from ctxladder_core.usecases.workbench_view import View
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.inspector.tab import InspectorTab
from ctxladder_tui.screens.dialogs import AskScreen, tell
from ctxladder_tui.widgets.drawing import MAIN, MUTED, WARN, Part, bar, line, spread, tick, wrapped
from ctxladder_tui.widgets.panels import Page, in_order


class CapsuleTab(InspectorTab):
    app = getters.app(Ctxladder)
    NAME, TITLE = "capsule", "Note & capsule"
    BINDING_GROUP_TITLE = TITLE
    BINDINGS = in_order(
        Binding(
            "right,left,l,h", "other", "switch", key_display="→", id="capsule.other",
            tooltip="Go between the hand-over note and the capsule.",
        ),
        Binding("y", "copy", "copy", id="capsule.copy", tooltip="Copy the note, or the capsule as JSON."),
        Binding("s", "save", "save", id="capsule.save", tooltip="Save the note, or the capsule as JSON, in a file."),
    )  # fmt: skip

    def compose(self) -> ComposeResult:
        self._note = Page("The note, for the next model", id="hand-over")
        self._capsule = Page("The capsule, for a program that runs agents", id="sealed")
        # What a host's own request is about is its capsule.
        is_for_host = self.view.inspection.options.worker
        self._page = (self._capsule if is_for_host else self._note).add_class("-chosen")
        yield Container(self._note, self._capsule, id="papers")

    @property
    def main(self) -> Widget:
        return self._page

    def draw(self) -> None:
        report = self.view.report
        self.set_class(report.capsule is None, "-no-capsule")
        self._note.show_lines((report.hand_over, report.context.target, report.history), partial(_note, self.view))
        self._capsule.show_lines((report.capsule, report.gate), lambda width: [*_capsule(report, width)])

    def action_other(self) -> None:
        self._choose(self._capsule if self._page is self._note else self._note)
        self.screen.set_focus(self._page)

    def on_descendant_focus(self) -> None:
        if isinstance(self.screen.focused, Page) and self.screen.focused in (self._note, self._capsule):
            self._choose(self.screen.focused)

    def _choose(self, page: Page) -> None:
        self._page.remove_class("-chosen")
        self._page = page.add_class("-chosen")

    def action_copy(self) -> None:
        if text := self._text():
            self.app.copy(text)

    async def action_save(self) -> None:
        def save(name: str) -> None:
            save_text(text, self.view, name)
            tell(self, f"Saved as {name}")

        if text := self._text():
            name = "hand-over.md" if self._page is self._note else "capsule.json"
            await self.app.push_screen(AskScreen("Save it as", name, save))

    def _text(self) -> str:
        report = self.view.report
        capsule = report.capsule.model_dump_json(indent=2) if report.capsule else None
        text = report.hand_over if self._page is self._note else capsule
        if not text:
            tell(self, "There is none to copy or save.")
        return text or ""


def _styled(text: str, style: str, width: int) -> list[Part]:
    return [(row, style) for row in wrapped(text, width)]


def _note(view: View, width: int) -> list[Part]:
    lines: list[Part] = []
    if not (note := view.report.hand_over):
        note = view.possible_note()
        lines += _styled("This export gets no note. One that needs it, and has room, would get this:\n", WARN, width)
    for row in note.split("\n"):
        is_heading = row.startswith("#") or (row.endswith(":") and not row.startswith((" ", "-")))
        lines += _styled(row, f"bold {MAIN}" if is_heading else "", width)
    return lines


def _capsule(report: Report, width: int) -> Iterator[Part]:
    capsule, check, intent, gate = report.capsule, report.capsule_check, report.replacement_intent, report.gate
    if not (capsule and check and intent):
        yield from _styled(f"No capsule yet ({gate.state}).", "bold", width)
        yield from _styled(f"{gate.reason} {gate.remedy or ''}\n", WARN, width)
        yield "It is made once all of these hold:"
        yield from (line(tick(rule.met), rule.name) for rule in gate.conditions)
        purpose = "A capsule is a short, hashed summary for a program that runs agents. An export needs none."
        yield from _styled(f"\n{purpose}", MUTED, width)
        return
    yield line(tick(check.verified), "The verifier accepts it." if check.verified else "The verifier refuses it.")
    yield from _styled(capsule.capsule_hash, MUTED, width)
    yield from _styled(f"{intent.kind} · {intent.authority} · epoch {intent.source_epoch}", MUTED, width)
    # The work comes first, and whose it is after it.
    first = [field.name for field in check.fields].index("contextSummary")
    for field in (*check.fields[first:], *check.fields[:first]):
        name = re.sub(r"\.|(?=[A-Z])", " ", field.name).capitalize()
        use = line((f"{field.used:,} of {field.bound:,} {field.unit} ", MUTED), bar(field.used / field.bound, 8, MAIN))
        yield ""
        yield spread((name, f"bold {MAIN}"), use, width)
        for text in field.texts:
            yield from wrapped(f"• {text}" if field.unit == "items" else text, width)
