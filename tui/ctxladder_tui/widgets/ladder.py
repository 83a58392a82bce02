"""The Ladder tab: what each rung saves, and each thing that it changes, before and after."""

from functools import partial

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content

from ctxladder_core.facade.basics import counted
from ctxladder_core.facade.reports import ContextInfo, Inspection, Outcome
from ctxladder_core.facade.workbench import Change, Entry
from ctxladder_tui import phrases
from ctxladder_tui.screens.dialogs import ReaderScreen
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, bar, block, cell, line, spread
from ctxladder_tui.widgets.keys import in_order
from ctxladder_tui.widgets.page import PREVIEW_CHARS, WHOLE_CHARS, Page
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.rows import Rows
from ctxladder_tui.widgets.tab import Tab

_COLOURS = {Outcome.UNFITTABLE: BAD, Outcome.REQUIRES_COMPACTION: WARN, Outcome.REQUIRES_PORTABLE_HANDOFF: WARN}


class LadderTab(Tab):
    BINDINGS = in_order(
        Binding("right,l", "step(1)", "step", key_display="←→", tooltip="Step through the rungs."),
        Binding("left,h", "step(-1)"),
        Binding("enter", "read", "read", show=False, tooltip="Read all of the change."),
    )

    _rung = ""
    """The name of the rung on show. It outlasts a change of budget."""

    def compose(self) -> ComposeResult:
        self._steps: Rows[int] = Rows(self._draw_step, id="steps")
        self._changes: Rows[Change] = Rows(self._draw_change, id="changes")
        self._steps.can_focus = False
        self._changes.add_class("main", "boxed").border_title = "Touched by this step"
        self._changes.when_empty = "Nothing."
        yield Panel(id="settings")
        yield self._steps
        yield Panel(id="purpose")
        with Horizontal(id="change"):
            yield self._changes
            yield Page("Before", id="before")
            yield Page("After", id="after")

    def draw(self) -> None:
        steps = self.view.inspection.report.context.steps
        self.query_one("#settings", Panel).show(self._draw_settings)
        names = [step.rung for step in steps]
        busiest = max(range(len(steps)), key=lambda index: steps[index].saved_tokens)
        self._steps.styles.height = len(steps) + 1
        self._steps.show(range(len(steps) + 1), 1 + (names.index(self._rung) if self._rung in names else busiest))
        self._show_step()

    def action_step(self, by: int) -> None:
        self._steps.action_move(by)

    def action_read(self) -> None:
        if change := self._changes.current:
            inspection = self.view.inspection
            pages = {
                "Before": partial(_bodies, inspection, change.before, WHOLE_CHARS),
                "After": partial(_after, inspection, change),
            }
            self.app.push_screen(ReaderScreen(pages))

    @on(Rows.Chosen, "#changes")
    def _chosen(self) -> None:
        self.action_read()

    @on(Rows.Moved, "#steps")
    def _show_step(self) -> None:
        steps = self.view.inspection.context.steps
        step = steps[self._steps.cursor - 1] if self._steps.cursor else None
        changes = step.changes if step else ()
        if changes is not self._changes.items:
            self._changes.show(changes, None if step and step.rung == self._rung else 0)
        self._rung = step.rung if step and changes else self._rung

    @on(Rows.Moved, "#changes")
    def _show_change(self) -> None:
        inspection, change = self.view.inspection, self._changes.current
        steps, cursor = inspection.context.steps, self._steps.cursor
        purpose = steps[cursor - 1].purpose if cursor else "All that the target would get unshrunk."
        why = line((" This one: ", MUTED), change.why) if change else ""
        self.query_one("#purpose", Panel).show(lambda width: cell(line((purpose, MUTED), why), width))
        before, after = self.query(Page)
        before.show(change, partial(_bodies, inspection, change.before, PREVIEW_CHARS) if change else str)
        after.show(change, partial(_after, inspection, change) if change else str)

    def _draw_settings(self, width: int) -> Content:
        report, options = self.view.inspection.report, self.view.inspection.options
        context, alternative = report.context, self.view.alternative
        settings = [
            f"to {context.target}",
            f"budget {context.budget_tokens:,}",
            "source turns allowed" if options.allow_source_turns else "no source turns",
            *["raw history"] * options.raw_history,
        ]
        rows: list[Part] = [
            " · ".join(settings),
            line((f"● {context.policy}  ", "bold"), _result(context, report.history.turns)),
            line((f"○ {alternative.policy}  ", MUTED), _result(alternative, report.history.turns))
            if alternative
            else "",
        ]
        return block(cell(row, width) for row in rows)

    def _draw_step(self, number: int, width: int) -> Content:
        context = self.view.inspection.report.context
        step = context.steps[number - 1] if number else None
        tokens = step.tokens_after if step else context.tokens_before
        scale = max(context.tokens_before, context.budget_tokens)
        return line(
            cell(f"{number} {phrases.rung_name(step)}" if step else "  start", 20),
            bar(tokens / scale, max(6, width - 57), MAIN, context.budget_tokens / scale),
            f"{f'~{tokens:,}':>12}  ",
            (phrases.effect(step) if step else "", MUTED),
        )

    def _draw_change(self, change: Change, width: int) -> Content:
        first = change.before[0] if change.before else change.after
        inspection = self.view.inspection
        name = phrases.label(inspection.label(first), inspection.report.session) if first else "compaction"
        more = f"{len(change.before):,} entries: " if len(change.before) > 1 else ""
        growth = change.tokens_after - change.tokens_before
        return spread(line((more, MUTED), name), (f"{growth:+,}" if growth else "", GOOD), width)


def _result(context: ContextInfo, prompts: int) -> Content:
    outcome = (context.kind, _COLOURS.get(context.kind, GOOD))
    if context.kind is not Outcome.SHRUNK:
        return line(outcome, (f": {phrases.OUTCOMES[context.kind]}", MUTED))
    kept = f"{context.prompts_kept:,} of {counted(prompts, 'prompt')}"
    return line(outcome, (f" to ~{context.tokens_after:,}, with {kept} word for word", MUTED))


def _bodies(inspection: Inspection, entries: tuple[Entry, ...], most: int) -> str:
    if len(entries) == 1:
        return inspection.body(entries[0])
    texts: list[str] = []
    for entry in entries:
        texts.append(f"── {entry.kind} {entry.tool}\n{inspection.body(entry)}")
        if (most := most - len(texts[-1])) < 0:
            break
    return "\n".join(texts)


def _after(inspection: Inspection, change: Change) -> str:
    return inspection.body(change.after) if change.after else "(gone)"
