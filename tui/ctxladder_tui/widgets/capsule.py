"""The Capsule tab: each field against its bound, the hash, the verifier's result and the intent."""

from functools import partial

from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from ctxladder_core.facade.protocols import FieldUse
from ctxladder_core.facade.reports import Report
from ctxladder_tui.widgets.drawing import MAIN, MUTED, WARN, bar, block, cell, line, tick
from ctxladder_tui.widgets.page import Page
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.rows import Rows
from ctxladder_tui.widgets.tab import Tab

_CAPSULE_CHARS = 200_000


class CapsuleTab(Tab):
    def compose(self) -> ComposeResult:
        self._fields: Rows[FieldUse] = Rows(_draw_field, id="fields")
        self._fields.add_class("main", "boxed").border_title = "Fields, against their bounds"
        yield Panel(id="seal")
        with Horizontal(id="contents"):
            yield self._fields
            yield Page("Content", _CAPSULE_CHARS)

    def draw(self) -> None:
        report = self.view.inspection.report
        self.query_one("#seal", Panel).show(partial(_seal, report))
        self.query_one("#contents").display = report.capsule is not None
        fields = report.capsule_check.fields if report.capsule_check else ()
        first = next((index for index, use in enumerate(fields) if use.name == "contextSummary"), 0)
        self._fields.show(fields, None if self._fields.items else first)

    @on(Rows.Moved)
    def _show_field(self) -> None:
        capsule = self.view.inspection.report.capsule
        if capsule and (use := self._fields.current):
            whole = use is self._fields.items[-1]
            text = capsule.model_dump_json(indent=1) if whole else "\n".join(use.texts) or "(empty)"
            self.query_one(Page).show(use, lambda: text)


def _seal(report: Report, width: int) -> Content:
    capsule, check, intent, gate = (
        report.capsule,
        report.capsule_check,
        report.replacement_intent,
        report.gate,
    )
    if not (capsule and check and intent):
        withholding = next(condition for condition in gate.conditions if not condition.met)
        return block(
            [
                (f"No capsule: the gate is {gate.state}.", "bold"),
                "",
                line("It is withheld until ", (withholding.name, WARN), f". {gate.reason}"),
                gate.remedy,
                "",
                (
                    "A capsule is a short, hashed hand-over note for a host that replaces a full worker.",
                    MUTED,
                ),
                ("An export does not need one.", MUTED),
            ]
        )
    rows = [
        line(("hash     ", MUTED), capsule.capsule_hash),
        line(("verifier ", MUTED), tick(check.verified), "accepts it" if check.verified else "refuses it"),
        line(("intent   ", MUTED), f"{intent.kind} · {intent.authority} · epoch {intent.source_epoch}"),
    ]
    return block(cell(row, width) for row in rows)


def _draw_field(use: FieldUse, width: int) -> Content:
    size = f"{use.used:,}/{use.bound:,} {'B' if use.unit == 'bytes' else '×'}"
    return line(cell(use.name, 20), bar(use.used / use.bound, max(3, width - 36), MAIN), f"{size:>16}")
