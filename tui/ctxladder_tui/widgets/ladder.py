"""The Ladder tab: what each rung saves, and each thing that it touches, before and after."""

from functools import partial

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content

from ctxladder_core.conversation.entry import Entry
from ctxladder_core.inspection import Inspection
from ctxladder_core.report import ContextInfo
from ctxladder_core.shrink.context import Outcome
from ctxladder_core.shrink.ladder import Touch
from ctxladder_core.wording import counted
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
        self._touches: Rows[Touch] = Rows(self._draw_touch, id="touches")
        self._steps.can_focus = False
        self._touches.add_class("main", "boxed").border_title = "Touched by this step"
        self._touches.when_empty = "Nothing."
        yield Panel(id="settings")
        yield self._steps
        yield Panel(id="purpose")
        with Horizontal(id="change"):
            yield self._touches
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
        if touch := self._touches.current:
            inspection = self.view.inspection
            pages = {
                "Before": partial(_bodies, inspection, touch.before, WHOLE_CHARS),
                "After": partial(_after, inspection, touch),
            }
            self.app.push_screen(ReaderScreen(pages))

    @on(Rows.Chosen, "#touches")
    def _chosen(self) -> None:
        self.action_read()

    @on(Rows.Moved, "#steps")
    def _show_step(self) -> None:
        steps = self.view.inspection.context.steps
        step = steps[self._steps.cursor - 1] if self._steps.cursor else None
        touches = step.touches if step else ()
        if touches is not self._touches.items:
            self._touches.show(touches, None if step and step.rung == self._rung else 0)
        self._rung = step.rung if step and touches else self._rung

    @on(Rows.Moved, "#touches")
    def _show_touch(self) -> None:
        inspection, touch = self.view.inspection, self._touches.current
        steps, cursor = inspection.context.steps, self._steps.cursor
        purpose = steps[cursor - 1].purpose if cursor else "All that the target would get unshrunk."
        why = line((" This one: ", MUTED), touch.why) if touch else ""
        self.query_one("#purpose", Panel).show(lambda width: cell(line((purpose, MUTED), why), width))
        before, after = self.query(Page)
        before.show(touch, partial(_bodies, inspection, touch.before, PREVIEW_CHARS) if touch else str)
        after.show(touch, partial(_after, inspection, touch) if touch else str)

    def _draw_settings(self, width: int) -> Content:
        report, options = self.view.inspection.report, self.view.inspection.options
        context, rival = report.context, self.view.rival
        settings = [
            f"to {context.target}",
            f"budget {context.budget_tokens:,}",
            "source turns allowed" if options.allow_source_turns else "no source turns",
            *["raw history"] * options.raw_history,
        ]
        rows: list[Part] = [
            " · ".join(settings),
            line((f"● {context.policy}  ", "bold"), _result(context, report.history.turns)),
            line((f"○ {rival.policy}  ", MUTED), _result(rival, report.history.turns)) if rival else "",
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

    def _draw_touch(self, touch: Touch, width: int) -> Content:
        first = touch.before[0] if touch.before else touch.after
        inspection = self.view.inspection
        name = phrases.label(inspection.label(first), inspection.report.session) if first else "compaction"
        more = f"{len(touch.before):,} entries: " if len(touch.before) > 1 else ""
        change = touch.tokens_after - touch.tokens_before
        return spread(line((more, MUTED), name), (f"{change:+,}" if change else "", GOOD), width)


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


def _after(inspection: Inspection, touch: Touch) -> str:
    return inspection.body(touch.after) if touch.after else "(gone)"
