"""The Overview tab: what fills the window, how it came to, and each verdict with its reasons."""

from collections.abc import Sequence
from typing import Any

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Grid, Horizontal, VerticalScroll
from textual.content import Content
from textual.widget import Widget

from ctxladder_core.facade.basics import counted, rounded
from ctxladder_core.facade.reports import Grouping, Share
from ctxladder_core.facade.workbench import Jump
from ctxladder_tui import phrases
from ctxladder_tui.bindings import in_order
from ctxladder_tui.widgets.charts import timeline, token_map
from ctxladder_tui.widgets.drawing import MUTED, WARN, block, line
from ctxladder_tui.widgets.facts import facts
from ctxladder_tui.widgets.marking import MarkingTab
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.rows import Rows
from ctxladder_tui.widgets.shares import Shares


class OverviewTab(MarkingTab):
    NAME = "overview"
    BINDING_GROUP_TITLE = "Overview"
    BINDINGS = in_order(
        Binding(
            "right,l", "box(1)", "next view", key_display="→", id="overview.next",
            tooltip="Tokens by part, by tool, by file and by turn; the jumps; the verdicts.",
        ),
        Binding("left,h", "box(-1)", "previous view", False, id="overview.previous", tooltip="The view before."),
        Binding("enter", "open", "open", id="overview.open", tooltip="List a share's entries, or show an entry."),
    )  # fmt: skip

    def compose(self) -> ComposeResult:
        self._lists = [Shares(grouping, self.view, self.mark_on) for grouping in Grouping]
        self._list = self._lists[0].add_class("-chosen")
        self._jumps: Rows[Jump] = Rows(self._draw_jump, id="jumps")
        self._jumps.add_class("boxed").border_title = "Largest jumps"
        self._jumps.when_empty = "None."
        self._map, self._chart = Panel("The window", id="map"), Panel("Tokens over time", id="chart")
        self._facts, self._verdicts = Panel(), VerticalScroll(id="facts", classes="boxed")
        yield self._map
        yield Grid(*self._lists, id="shares")
        with self._verdicts:
            yield self._facts
        yield Horizontal(self._chart, self._jumps, id="history")

    @property
    def main(self) -> Rows[Any]:
        return self._list

    def draw(self) -> None:
        report, account = self.view.report, facts(self.view)
        for shares in self._lists:
            shares.follow(self.view)
        self._map.show(lambda width: block(token_map(report, max(1, width), max(1, self._map.size.height))))
        window = f"{rounded(report.pressure.window_tokens)} tokens · ┃ threshold {report.gate.prepare_at_ratio:.0%}"
        self._map.border_subtitle = window
        self._chart.border_subtitle = "▼ compaction" if any(point.compacted for point in report.timeline) else None
        self._facts.show(lambda width: account)
        findings = (f" · {counted(len(report.findings), 'finding')}", WARN) if report.findings else ""
        self._verdicts.border_title = line("Verdicts", findings)
        self._jumps.show(self.view.jumps())
        self._draw_chart()

    def selected_units(self) -> Sequence[str]:
        return self._list.selected_units() if self.screen.focused is self._list else ()

    def step_back(self) -> bool:
        if super().step_back():
            return True
        was_open = self._list.opened is not None
        self._list.close()
        return was_open

    def action_box(self, by: int) -> None:
        boxes: list[Widget] = [*self._lists, self._jumps, self._verdicts]
        focused = self.screen.focused
        box = boxes[((boxes.index(focused) if focused in boxes else 0) + by) % len(boxes)]
        self._choose(box)
        self.screen.set_focus(box, scroll_visible=False)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget is self.screen.focused:
            self._choose(event.widget)

    def _choose(self, box: Widget) -> None:
        """A small screen has room for only the list that was chosen last."""
        if isinstance(box, Shares) and box is not self._list:
            self._list.remove_class("-chosen")
            self._list = box.add_class("-chosen")

    @on(Rows.Chosen)
    def action_open(self) -> None:
        row = self._list.current if self.screen.focused is self._list else None
        if isinstance(row, Share):
            self._list.open(row)
        elif row:
            self.post_message(self.Reveal(row[0]))

    @on(Rows.Moved, "#jumps")
    def _draw_chart(self) -> None:
        report, jumps, chosen = self.view.report, self._jumps.items, self._jumps.current
        self._chart.show(lambda width: timeline(report, jumps, chosen, width, self._chart.size.height))

    def _draw_jump(self, jump: Jump, width: int) -> Content:
        rank = self._jumps.items.index(jump) + 1
        cause = phrases.label(jump.cause, self.view.report.session)
        return line((f"{rank if rank < 10 else ' '} ", WARN), (f"+{rounded(jump.tokens):<5}", MUTED), cause)
