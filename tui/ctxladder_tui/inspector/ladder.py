"""The Ladder tab: the budget, what each rung saves, and each thing that it changes, as a diff."""

from dataclasses import dataclass, replace
from functools import partial

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from ctxladder_core.base.text import counted, rounded
from ctxladder_core.conversation.entry import Kind
from ctxladder_core.shrink.context import Outcome
from ctxladder_core.shrink.ladder import Change
from ctxladder_core.usecases.inspect import Inspection
from ctxladder_core.usecases.prepare import ContextInfo
from ctxladder_tui import phrases
from ctxladder_tui.inspector.tab import InspectorTab
from ctxladder_tui.inspector.transcript import caption
from ctxladder_tui.screens.dialogs import ReaderScreen
from ctxladder_tui.widgets.drawing import (
    BAD,
    FAINT,
    GOOD,
    MAIN,
    MUTED,
    WARN,
    Part,
    bar,
    block,
    cell,
    hints,
    line,
    spread,
    wrapped,
)
from ctxladder_tui.widgets.formatting import diff
from ctxladder_tui.widgets.panels import WHOLE_CHARS, Page, Panel, in_order
from ctxladder_tui.widgets.rows import Rows

_LEFT = 14
_KEYS = hints(("+ -", "or drag"), ("b", "type it"))
_RIGHT = 7 + _KEYS.cell_length


class BudgetSlider(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Dragged(Message):
        budget: int

    _budget = _most = 1

    def show(self, budget: int, window: int) -> None:
        self._budget = budget
        if self.app.mouse_captured is not self:  # The scale holds still under the hand.
            self._most = max(budget, window)
        self.refresh()

    @property
    def _track(self) -> int:
        return max(2, self.size.width - _LEFT - _RIGHT)

    def render(self) -> Content:
        at = round(self._budget / self._most * (self._track - 1))
        return line(
            ("budget ", MUTED), (f"{rounded(self._budget):<{_LEFT - 7}}", "bold"),
            ("━" * at + "●", MAIN), ("━" * (self._track - at - 1), FAINT),
            (f" {rounded(self._most):<6}", MUTED), _KEYS,
        )  # fmt: skip

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if 0 <= self._column(event) < self._track:
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self.app.mouse_captured is self:
            share = max(0.5, min(self._column(event), self._track - 1)) / (self._track - 1)
            budget = max(1, min(self._most, int(float(f"{share * self._most:.2g}"))))
            if budget != self._budget:
                self.show(budget, self._most)
                self.post_message(self.Dragged(budget))

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _column(self, event: events.MouseEvent) -> int:
        return event.screen_x - self.content_region.x - _LEFT


_COLOURS = {Outcome.UNFITTABLE: BAD, Outcome.REQUIRES_COMPACTION: WARN, Outcome.REQUIRES_PORTABLE_HANDOFF: WARN}
_DIFF_CHARS = 100_000


class LadderTab(InspectorTab):
    NAME, TITLE = "ladder", "Ladder"
    BINDING_GROUP_TITLE = "Ladder"
    BINDINGS = in_order(
        Binding("right,l", "step(1)", "next rung", key_display="→", id="ladder.next", tooltip="Show what it changes."),
        Binding("left,h", "step(-1)", "previous rung", False, id="ladder.previous", tooltip="The rung before."),
        Binding("enter", "read", "read", id="ladder.read", tooltip="Read all of the change, before and after."),
    )

    _is_tall = False
    _rung = ""
    """The name of the rung on show. It outlasts a change of budget."""

    def compose(self) -> ComposeResult:
        self._steps: Rows[int] = Rows(lambda at, width: rung_line(self.view.report.context, at, width), id="steps")
        self._changes: Rows[Change] = Rows(self._draw_change, id="changes")
        self._steps.can_focus = False
        self._changes.add_class("boxed").when_empty = "Nothing."
        yield BudgetSlider()
        yield Panel(id="policies")
        yield self._steps
        yield Panel(id="purpose")
        with Horizontal(id="change"):
            yield self._changes
            yield Page(id="diff")

    @property
    def main(self) -> Widget:
        return self._changes

    def draw(self) -> None:
        steps = self.view.report.context.steps
        self.draw_choices()
        self.query_one("#policies", Panel).show(self._draw_policies)
        # A low screen has no room for the rungs that found nothing to do.
        self._is_tall = self.screen.has_class("-tall")
        numbers = [number for number, step in enumerate(steps, 1) if step.units or self._is_tall]
        busy = [number for number in numbers if steps[number - 1].units]
        chosen = max(busy, key=lambda at: (steps[at - 1].rung == self._rung, steps[at - 1].saved_tokens), default=0)
        self._steps.styles.height = len(numbers) + 1
        self._steps.show([0, *numbers], [0, *numbers].index(chosen))
        self._show_step()

    def on_resize(self) -> None:
        if self._is_tall != self.screen.has_class("-tall"):
            self.draw()

    def draw_choices(self) -> None:
        context = self.view.report.context
        self.query_one(BudgetSlider).show(self.controls.options.budget or context.budget_tokens, context.window_tokens)

    def action_step(self, by: int) -> None:
        self._steps.action_move(by)

    @on(Rows.Chosen, "#changes")
    def action_read(self) -> None:
        if change := self._changes.current:
            inspection = self.view.inspection
            before, after = partial(_before, inspection, change, WHOLE_CHARS), partial(_after, inspection, change)
            self.app.push_screen(ReaderScreen({"Before": before, "After": after}))

    @on(BudgetSlider.Dragged)
    def _dragged(self, event: BudgetSlider.Dragged) -> None:
        self.controls.set(replace(self.controls.options, budget=event.budget))

    @on(Rows.Moved, "#steps")
    def _show_step(self) -> None:
        steps, number = self.view.inspection.context.steps, self._steps.current
        step = steps[number - 1] if number else None
        start = phrases.history(self.view.report, self.view.inspection.target.title)
        purpose, changes = (step.purpose, step.changes) if step else (start, self.view.largest())
        self.query_one("#purpose", Panel).show(lambda width: line((purpose, MUTED)))
        self._changes.border_title = counted(len(changes), "change") if step else "The largest entries"
        savings = [change.tokens_before - change.tokens_after for change in changes] or [0]
        self._changes.show(changes, None if step and step.rung == self._rung else savings.index(max(savings)))
        self._rung = step.rung if step and changes else self._rung

    @on(Rows.Moved, "#changes")
    def _show_change(self) -> None:
        change, page = self._changes.current, self.query_one(Page)
        page.border_title = line(change.why if change else "Before and after")
        # A long run of lines gives way, so that what takes its place is in sight.
        page.show_lines(change, partial(_diff, self.view.inspection, change, max(2, self.app.size.height // 5 - 2)))

    def _draw_policies(self, width: int) -> Content:
        report, options, other = self.view.report, self.view.inspection.options, self.view.alternative
        context, prompts = report.context, report.history.turns
        settings = [
            f"to {context.target}",
            *(["source turns"] if options.allow_source_turns else []),
            *(["raw history"] if options.raw_history else []),
        ]
        chosen = line((f"● {context.policy}  ", "bold"), _result(context, prompts))
        spare = line((f"○ {other.policy}  ", MUTED), _result(other, prompts)) if other else ""
        return block(
            [spread(chosen, (" · ".join(settings), MUTED), width), spread(spare, hints(("p", "switch")), width)]
        )

    def _draw_change(self, change: Change, width: int) -> Content:
        calls = (entry for entry in change.before if entry.kind is Kind.CALL)
        first = next(calls, change.before[0]) if change.before else change.after
        more = f"{len(change.before):,}× " if len(change.before) > 1 else ""
        saved = change.tokens_before - change.tokens_after
        size = (phrases.estimate(saved), GOOD) if saved > 0 else (f"adds {phrases.estimate(-saved)}", WARN)
        name = line((more, MUTED), caption(first, self.view) if first else "compaction")
        return spread(name, size if saved else (phrases.estimate(change.tokens_after), MUTED), width)


def rung_line(context: ContextInfo, number: int, width: int) -> Content:
    """The size after a step, against the budget. Number 0 is the size before any."""
    step = context.steps[number - 1] if number else None
    tokens = step.tokens_after if step else context.tokens_before
    scale = max(context.tokens_before, context.budget_tokens)
    return line(
        cell(phrases.rung_name(step) if step else "whole history", 21),
        bar(tokens / scale, max(6, width - 60), MAIN, context.budget_tokens / scale),
        f"{phrases.estimate(tokens):>7}  ",
        (phrases.effect(step) if step else "", MUTED),
    )


def _result(context: ContextInfo, prompts: int) -> Content:
    outcome = (context.kind, _COLOURS.get(context.kind, GOOD))
    if context.kind is not Outcome.SHRUNK:
        return line((phrases.OUTCOMES[context.kind], outcome[1]), (f" ({context.kind})", MUTED))
    kept = f"{context.prompts_kept:,} of {counted(prompts, 'prompt')}"
    return line(outcome, (f" to {phrases.estimate(context.tokens_after)}, {kept} word for word", MUTED))


def _diff(inspection: Inspection, change: Change | None, longest_run: int, width: int) -> list[Part]:
    if change is None:
        return []
    before, after = _before(inspection, change, _DIFF_CHARS), _after(inspection, change)
    if before == after:
        return [*wrapped(before, width, _DIFF_CHARS)]
    return diff(before[:_DIFF_CHARS], after[:_DIFF_CHARS], width, longest_run=longest_run)


def _before(inspection: Inspection, change: Change, most: int) -> str:
    if len(change.before) == 1:
        return inspection.body(change.before[0])
    texts: list[str] = []
    for entry in change.before:
        texts.append(f"── {entry.kind} {entry.tool}\n{inspection.body(entry)}")
        if (most := most - len(texts[-1])) < 0:
            break
    return "\n".join(texts)


def _after(inspection: Inspection, change: Change) -> str:
    return inspection.body(change.after) if change.after else ""
