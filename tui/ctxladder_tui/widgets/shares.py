"""A list of what the tokens in use are spent on. Each share opens on the entries behind it."""

from collections.abc import Callable, Sequence

from textual import work
from textual.content import Content

from ctxladder_core.facade.basics import counted
from ctxladder_core.facade.reports import Grouping, Share
from ctxladder_core.facade.workbench import Entry, View
from ctxladder_tui import phrases
from ctxladder_tui.widgets.captions import caption
from ctxladder_tui.widgets.charts import swatch
from ctxladder_tui.widgets.drawing import MAIN, MUTED, Part, bar, hints, line, spread
from ctxladder_tui.widgets.rows import Rows

Spent = Share | tuple[Entry, int]

_MEANINGS = {
    "overhead": "prompt and tools",
    "reasoning": "sent again",
    "summaries": "of a compaction",
    "prompts": "what you typed",
    "notes": "added in your name",
    "replies": "the model's words",
    "calls": "tools' input",
    "results": "tools' output",
    "unexplained": "in no record",
}
_NEXT_BOX = dict(zip(Grouping, ("by tool", "by file", "by turn", "jumps"), strict=True))
_BAR_COLUMNS = 8


class Shares(Rows[Spent]):
    def __init__(self, grouping: Grouping, view: View, mark_on: Callable[[Sequence[str]], Part]) -> None:
        super().__init__(self._draw_row, id=f"by-{grouping}")
        self.grouping, self._view, self._mark_on = grouping, view, mark_on
        self.opened: Share | None = None
        self._marked: dict[str, Sequence[str]] = {}
        """A few of the units of each share that was marked, to tell whether the mark still stands."""
        self.add_class("boxed")

    @property
    def shares(self) -> Sequence[Share]:
        breakdown = self._view.report.breakdown
        return {
            Grouping.PART: breakdown.parts,
            Grouping.TOOL: breakdown.by_tool,
            Grouping.FILE: breakdown.by_file,
            Grouping.TURN: breakdown.by_turn,
        }[self.grouping]

    def follow(self, view: View) -> None:
        self._view = view
        if self.opened:
            self.refresh()
        else:
            self.close()

    def open(self, share: Share) -> None:
        self.opened, self.when_empty = share, "Reading…"
        self.border_title = line(f"{share.name[:40]}: {phrases.estimate(share.tokens)}")
        self.border_subtitle = hints(("enter", "show it"), ("esc", "back"))
        self.show((), 0)
        self._gather(share)

    def close(self) -> None:
        names = [share.name for share in self.shares]
        cursor = names.index(self.opened.name) if self.opened and self.opened.name in names else None
        self.opened, self.when_empty, self.border_subtitle = None, "None.", hints(("→", _NEXT_BOX[self.grouping]))
        self.border_title = f"Tokens by {self.grouping}"
        self.show(self.shares, cursor)

    def selected_units(self) -> list[str]:
        unit_ids: list[str] = []
        for row in (self.items[index] for index in self.selected):
            behind = self._behind(row) if isinstance(row, Share) else [row]
            unit_ids += (units := self._view.unit_ids(entry for entry, _ in behind))
            if isinstance(row, Share):
                self._marked[row.name] = units[:20]
        return unit_ids

    def _behind(self, share: Share) -> list[tuple[Entry, int]]:
        return self._view.inspection.token_map.entries_behind(self.grouping, share.name)

    @work(thread=True, description="gather")
    def _gather(self, share: Share) -> None:
        self.call_later(self._list, share, self._behind(share))

    def _list(self, share: Share, entries: list[tuple[Entry, int]]) -> None:
        if share is self.opened:
            self.when_empty = "The session has no record of these."
            self.border_title = line(
                f"{share.name[:24]}: {phrases.estimate(share.tokens)} in {counted(len(entries), 'entry')}"
            )
            self.show(entries, 0)

    def _draw_row(self, row: Spent, width: int) -> Content:
        if not isinstance(row, Share):
            entry, tokens = row
            size = f" {phrases.estimate(tokens):>6}"
            return spread(caption(entry, self._view), line(self._mark_on(self._view.unit_ids([entry])), size), width)
        used, name = max(1, self._view.report.pressure.used_tokens), line(row.name)
        figures = line(f" {phrases.estimate(row.tokens):>6}", (f"{row.tokens / used:>5.0%}", MUTED))
        mark = line(self._mark_on(self._marked.get(row.name, ())))
        if self.grouping is Grouping.PART:
            name = line(swatch(row.name), f" {row.name} ", (_MEANINGS.get(row.name, ""), MUTED))
        if mark or self.grouping is Grouping.PART:
            return spread(name, line(mark, figures), width)
        end = line(bar(row.tokens / max(1, self.shares[0].tokens), _BAR_COLUMNS, MAIN), figures)
        if self.grouping is Grouping.FILE and len(row.name) >= (room := width - end.cell_length):
            name = line(f"…{row.name[len(row.name) - room + 2 :]}")
        return spread(name, end, width)
