"""The Overview tab: one breakdown of the window, the chart of how it filled, and the advice."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.content import Content

from ctxladder_core.base.text import counted, rounded
from ctxladder_core.conversation.entry import Entry
from ctxladder_core.status.breakdown import Breakdown, Grouping, Point, Share
from ctxladder_core.usecases.workbench_view import Jump, View
from ctxladder_tui import phrases
from ctxladder_tui.inspector.advice import advice
from ctxladder_tui.inspector.parts import colour_of, label_of
from ctxladder_tui.inspector.tab import MarkingTab
from ctxladder_tui.inspector.transcript import caption
from ctxladder_tui.widgets.drawing import FAINT, MAIN, MUTED, WARN, Part, bar, block, columns, hints, line, spread
from ctxladder_tui.widgets.panels import Panel, in_order
from ctxladder_tui.widgets.rows import Rows

Spent = Share | Jump | tuple[Entry, int]

_VIEWS = (*Grouping, None)
"""The last lists the chart's jumps."""
_AXIS = 5


def _with_overhead_split(breakdown: Breakdown) -> Sequence[Share]:
    if len(breakdown.overhead) < 2:
        return breakdown.parts
    others = (part for part in breakdown.parts if part.name != "overhead")
    return sorted((*others, *breakdown.overhead), key=lambda share: -share.tokens)


class Shares(Rows[Spent]):
    """The tokens in use, grouped in one way at a time; or the entries behind one share."""

    def __init__(self, view: View, mark_on: Callable[[Sequence[str]], Part]) -> None:
        super().__init__(self._draw_row, id="shares")
        self._view, self._mark_on = view, mark_on
        self.grouping = _VIEWS[0]
        self.opened: Share | None = None
        self._marked: dict[str, Sequence[str]] = {}
        """A few of the units of each share that was marked, to tell whether the mark still stands."""
        self._largest = 1
        self.add_class("boxed")

    def follow(self, view: View) -> None:
        self._view = view
        if self.opened:
            self.refresh()
        else:
            self.close()

    def switch(self, grouping: Grouping | None) -> None:
        self.grouping, self.opened = grouping, None
        self.select_from(None)
        self.close(0)

    def open(self, share: Share) -> None:
        self.opened, self.when_empty = share, "Reading…"
        self.border_title = line(f"{self._label(share)[:40]}: {phrases.estimate(share.tokens)}")
        self.border_subtitle = hints(("enter", "show it"), ("esc", "back"))
        self.show((), 0)
        self._gather(share)

    def close(self, cursor: int | None = None) -> None:
        rows = self._top_level()
        if self.opened:
            cursor = next((at for at, row in enumerate(rows) if getattr(row, "name", "") == self.opened.name), None)
        self.opened, self.when_empty, self._largest = None, "None.", max([1, *(row.tokens for row in rows)])
        names = (line((each or "jump", "bold reverse" if each is self.grouping else MUTED)) for each in _VIEWS)
        self.border_title = line("By ", Content("  ").join(names))
        self.border_subtitle = hints(("←→", "switch"), *([("enter", "look inside")] if self.grouping else []))
        self.show(rows, cursor)

    def _top_level(self) -> Sequence[Share | Jump]:
        breakdown = self._view.report.breakdown
        shares = {
            Grouping.PART: [share for share in _with_overhead_split(breakdown) if share.tokens],
            Grouping.COMMAND: breakdown.by_command,
            Grouping.FILE: breakdown.by_file,
            Grouping.TURN: breakdown.by_turn,
        }
        return shares[self.grouping] if self.grouping else self._view.jumps()

    def selected_units(self) -> list[str]:
        unit_ids: list[str] = []
        for row in (self.items[index] for index in self.selected):
            behind = self._behind(row) if isinstance(row, Share) else [] if isinstance(row, Jump) else [row]
            unit_ids += (units := self._view.unit_ids(entry for entry, _ in behind))
            if isinstance(row, Share):
                self._marked[row.name] = units[:20]
        return unit_ids

    def _behind(self, share: Share) -> list[tuple[Entry, int]]:
        token_map, grouping = self._view.inspection.survey.token_map, self.grouping
        return token_map.entries_behind(grouping, share.name) if grouping else []

    @work(thread=True, description="gather")
    def _gather(self, share: Share) -> None:
        self.call_later(self._list, share, self._behind(share))

    def _list(self, share: Share, entries: list[tuple[Entry, int]]) -> None:
        if share is self.opened:
            self.when_empty = "The session has no record of these."
            size = f"{phrases.estimate(share.tokens)} in {counted(len(entries), 'entry')}"
            self.border_title = line(f"{self._label(share)[:24]}: {size}")
            self.show(entries, 0)

    def _label(self, share: Share) -> str:
        return label_of(share.name) if self.grouping is Grouping.PART else share.name

    def _draw_row(self, row: Spent, width: int) -> Content:
        if isinstance(row, Jump):
            return spread(phrases.label(row.cause, self._view.report.session), f" +{rounded(row.tokens)}", width)
        if not isinstance(row, Share):
            entry, tokens = row
            size = f" {phrases.estimate(tokens):>6}"
            return spread(caption(entry, self._view), line(self._mark_on(self._view.unit_ids([entry])), size), width)
        used, name, is_part = (
            max(1, self._view.report.pressure.used_tokens),
            self._label(row),
            self.grouping is Grouping.PART,
        )
        cells = max(4, width - 30 if is_part else width // 5)
        drawn = bar(row.tokens / self._largest, cells, colour_of(row.name) if is_part else MAIN)
        mark = line(self._mark_on(self._marked.get(row.name, ())))
        end = line(mark or drawn, f" {phrases.estimate(row.tokens):>6}", (f"{row.tokens / used:>5.0%}", MUTED))
        if self.grouping is Grouping.FILE and len(name) >= (room := width - end.cell_length):
            name = f"…{name[len(name) - room + 2 :]}"
        return spread(name, end, width)


def _chart(points: Sequence[Point], chosen: int | None, width: int, height: int) -> Content:
    """Below the columns stands a sign for each compaction, and one for the chosen point."""
    if not points:
        return line(("The session holds no token figures of the agent's own.", MUTED))
    count, rows = max(1, width - _AXIS), max(1, height - 1)
    starts = [column * len(points) // count for column in range(count + 1)]
    stretches = [range(start, max(end, start + 1)) for start, end in pairwise(starts)]
    heights = [max(points[index].tokens for index in each) for each in stretches]
    labels = [rounded(max(heights)), *[""] * (rows - 2), "0"]
    drawn = columns(heights, [WARN if chosen in each else MAIN for each in stretches], rows)
    signs = {index + 1: ("▼", "$text-secondary") for index, point in enumerate(points[:-1]) if point.compacted}
    axis: list[Part] = [" "] * count
    for index, sign in (signs | ({} if chosen is None else {chosen: ("▲", WARN)})).items():
        axis[next(column for column, each in enumerate(stretches) if index in each)] = sign
    lines = (
        line((f"{label:>{_AXIS - 1}}", MUTED), ("│", FAINT), row) for label, row in zip(labels, drawn, strict=False)
    )
    return block([*lines, line(" " * _AXIS, *axis)])


class OverviewTab(MarkingTab):
    NAME, TITLE = "overview", "Overview"
    BINDING_GROUP_TITLE = "Overview"
    BINDINGS = in_order(
        Binding(
            "right,l", "switch(1)", "next view", False, key_display="→", id="overview.next",
            tooltip="The tokens by part, by tool or command, by file and by turn; the largest jumps.",
        ),
        Binding("left,h", "switch(-1)", "previous view", False, id="overview.previous", tooltip="The view before."),
        Binding("enter", "open", "open", False, id="overview.open", tooltip="List a row's entries, or show one."),
    )  # fmt: skip

    def compose(self) -> ComposeResult:
        self._shares, self._advice = Shares(self.view, self.mark_on), Panel()
        self._chart = Panel("Tokens over time", id="chart")
        yield Vertical(self._shares, self._chart, id="tokens")
        with VerticalScroll(id="advice", classes="boxed") as box:
            box.border_title, box.border_subtitle = "Advice", hints(("tab", "to scroll"))
            yield self._advice

    @property
    def main(self) -> Rows[Any]:
        return self._shares

    def draw(self) -> None:
        words = advice(self.view)
        self._advice.show(lambda width: words)
        self._shares.follow(self.view)
        self._chart.border_subtitle = (
            "▼ compaction" if any(each.compacted for each in self.view.report.timeline) else None
        )
        self._draw_chart()

    def selected_units(self) -> Sequence[str]:
        return self._shares.selected_units() if self.screen.focused is self._shares else ()

    def step_back(self) -> bool:
        if super().step_back():
            return True
        was_open = self._shares.opened is not None
        self._shares.close()
        return was_open

    def action_switch(self, by: int) -> None:
        self._shares.switch(_VIEWS[(_VIEWS.index(self._shares.grouping) + by) % len(_VIEWS)])
        self.screen.set_focus(self._shares, scroll_visible=False)
        self._draw_chart()

    @on(Rows.Chosen)
    def action_open(self) -> None:
        row = self._shares.current if self.screen.focused is self._shares else None
        if isinstance(row, Share):
            self._shares.open(row)
        elif isinstance(row, tuple):
            self.post_message(self.Reveal(row[0]))

    @on(Rows.Moved)
    def _mark_the_jump(self) -> None:
        if isinstance(self._shares.current, Jump):
            self._draw_chart()

    def _draw_chart(self) -> None:
        points, row = self.view.report.timeline, self._shares.current
        chosen = row.point if isinstance(row, Jump) else None
        self._chart.show(lambda width: _chart(points, chosen, width, self._chart.size.height))
