"""The Inventory tab: every unit, sorted and filtered, and the operator's marks on them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.base.text import counted, searchable
from ctxladder_core.protocols.inventory import Recoverability, Unit, UnitKind
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.usecases.workbench_view import View
from ctxladder_tui import phrases
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector.tab import MARK_HINTS, MarkingTab
from ctxladder_tui.inspector.transcript import caption, fate_word
from ctxladder_tui.screens.dialogs import AskScreen, ReaderScreen, tell
from ctxladder_tui.widgets.drawing import (
    BAD,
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
    tick,
    wrapped,
)
from ctxladder_tui.widgets.panels import PREVIEW_CHARS, Layout, Page, Panel, in_order
from ctxladder_tui.widgets.rows import Rows

_SORTS: dict[str, Callable[[Unit, View], int | str]] = {
    "in order": lambda unit, view: 0,
    "largest first": lambda unit, view: -unit.tokens,
    "by kind": lambda unit, view: unit.kind,
    "by fate": lambda unit, view: view.fate_of_unit(unit) or "",
}
_FILTERS: dict[str, Callable[[Unit, View, Collection[str]], bool]] = {
    "all": lambda unit, view, marked: True,
    "yours": lambda unit, view, marked: unit.authority == "USER",
    "output": lambda unit, view, marked: unit.authority == "EVIDENCE",
    "errors": lambda unit, view, marked: unit.kind == "ERROR",
    "protected": lambda unit, view, marked: bool(unit.protected_reasons),
    "shrunk": lambda unit, view, marked: view.fate_of_unit(unit) not in (Fate.STAYS, None),
    "marked": lambda unit, view, marked: unit.id in marked,
}


@dataclass(frozen=True)
class UnitOrder:
    sort: str = "in order"
    filter: str = "all"
    search: str = ""

    def __str__(self) -> str:
        return " · ".join(filter(None, (self.filter, self.search and f'with "{self.search}"', self.sort)))

    def next_sort(self) -> Self:
        return replace(self, sort=_after(self.sort, _SORTS))

    def next_filter(self) -> Self:
        return replace(self, filter=_after(self.filter, _FILTERS))

    def select(self, units: Sequence[Unit], view: View, marked: Collection[str], progress: Progress) -> list[Unit]:
        """A search reads the whole content of each unit that its other fields do not match."""
        passes, key, words = _FILTERS[self.filter], _SORTS[self.sort], searchable(self.search)
        chosen = []
        for unit in reporting(units, progress, 32):
            if passes(unit, view, marked) and (
                not words
                or words in searchable(f"{unit.id} {unit.kind} {unit.label}")
                or words in searchable(view.read(unit))
            ):
                chosen.append((key(unit, view), unit))
        return [unit for _, unit in sorted(chosen, key=lambda pair: pair[0])]


def _after(name: str, names: Iterable[str]) -> str:
    cycle = list(names)
    return cycle[(cycle.index(name) + 1) % len(cycle)]


_WIDE = 110


class InventoryTab(MarkingTab):
    NAME, TITLE = "inventory", "Inventory"
    BINDING_GROUP_TITLE = "Inventory"
    BINDINGS = in_order(
        Binding("slash", "search", "search", id="inventory.search", tooltip="List the units that hold some words."),
        Binding("s", "sort", "sort", False, id="inventory.sort", tooltip="Change the order."),
        Binding("f", "filter", "filter", False, id="inventory.filter", tooltip="List only one sort of unit."),
        Binding("enter", "read", "read", False, id="inventory.read", tooltip="Read all of the unit."),
    )

    _listing = UnitOrder()
    _most_tokens = 1

    def compose(self) -> ComposeResult:
        self._rows: Rows[Unit] = Rows(self._draw_unit, id="units")
        self._rows.add_class("boxed").border_subtitle = MARK_HINTS
        yield Panel(id="stages")
        yield self._rows
        yield Page(id="unit")

    @property
    def main(self) -> Rows[Unit]:
        return self._rows

    def draw(self) -> None:
        snapshot = self.view.snapshot
        self.query_one("#stages", Panel).show(self._draw_stages)
        self._rows.when_empty = "Reading every unit…"
        self._rows.refresh()
        if snapshot:
            self._select(snapshot.units, self.view, self._listing)

    def selected_units(self) -> Sequence[str]:
        return [self._rows.items[index].id for index in self._rows.selected]

    def step_back(self) -> bool:
        if super().step_back():
            return True
        is_narrowed = self._listing != (whole := UnitOrder(self._listing.sort))
        if is_narrowed:
            self._relist(whole)
        return is_narrowed

    def action_sort(self) -> None:
        self._relist(self._listing.next_sort())

    def action_filter(self) -> None:
        self._relist(self._listing.next_filter())

    async def action_search(self) -> None:
        def accept(words: str) -> None:
            self._relist(replace(self._listing, search=words))

        await self.app.push_screen(AskScreen("List the units that hold", self._listing.search, accept))

    @on(Rows.Chosen)
    def action_read(self) -> None:
        if unit := self._rows.current:
            self.app.push_screen(ReaderScreen({unit.id: partial(self.view.read, unit)}))

    def _relist(self, listing: UnitOrder) -> None:
        self._listing = listing
        self._rows.show((), 0)
        self.draw()

    @work(thread=True, exclusive=True, description="select")
    @cancellable
    def _select(self, units: Sequence[Unit], view: View, listing: UnitOrder) -> None:
        progress = throttled()
        try:
            chosen = listing.select(units, view, self.controls.marks, progress)
        except CtxladderError as error:
            tell(self, error)
            return
        places = {unit.id: index for index, unit in enumerate(reporting(chosen, progress))}
        refused = (unit for unit in reporting(list(view.marks), progress) if view.standing(unit, view.marks)[1])
        first = next((places[unit] for unit in refused if unit in places), 0)
        self._most_tokens = max([1, *(unit.tokens for unit in chosen)])
        self.call_later(self._list, listing, chosen, places, first, len(units))

    def _list(self, listing: UnitOrder, chosen: list[Unit], places: dict[str, int], first: int, total: int) -> None:
        if listing == self._listing:
            current = self._rows.current
            self._rows.when_empty = "No unit matches."
            self._rows.show(chosen, places.get(current.id) if current else first)
            count = counted(total, "unit") if len(chosen) == total else f"{len(chosen):,} of {counted(total, 'unit')}"
            keys = hints(("f", "filter"), ("s", "sort"), ("A", "select all"))
            self._rows.border_title = line(f"{count} · {listing}  ", keys)

    @on(Rows.Moved)
    def _show_unit(self) -> None:
        unit, page = self._rows.current, self.query_one(Page)
        objection = self.view.standing(unit.id, self.controls.marks)[1] if unit else ""
        page.border_title = line(unit.id if unit else "")
        lay_out: Layout = partial(_detail, self.view, unit, objection) if unit else lambda width: []
        page.show_lines((unit, objection), lay_out)

    def _draw_stages(self, width: int) -> Content:
        stages = self.view.report.plan_stages
        if not stages:
            return Content()
        if self.app.size.height >= 30:
            rows = (line(tick(stage.passed), cell(stage.name, 10), (stage.result, MUTED)) for stage in stages)
            return block(cell(row, width) for row in rows)
        last = [stage for stage in stages if stage.passed is not None][-1]
        chain = Content(" ").join(line(tick(stage.passed), stage.name) for stage in stages)
        return cell(line(chain, "  ", (last.result.partition(":")[0], MUTED if last.passed else BAD)), width)

    def _draw_unit(self, unit: Unit, width: int) -> Content:
        entry, fate = self.view.entry_of(unit), self.view.fate_of_unit(unit)
        what = (
            caption(entry, self.view, unit.preview) if entry else line((f"{unit.source['type']} ", MUTED), unit.label)
        )
        standing = line(self.mark_on([unit.id])) or line(("protected" if unit.protected_reasons else "", WARN))
        size = f" {phrases.estimate(unit.tokens):>6} "
        if width >= _WIDE:
            standing = line(standing, " ", bar(unit.tokens / self._most_tokens, width // 8, MAIN))
        return spread(what, line(standing, size, cell(fate_word(fate), 9) if fate else ""), width)


_KINDS = {
    UnitKind.USER_REQUIREMENT: "The task that you set",
    UnitKind.USER_CONTEXT: "A prompt of yours",
    UnitKind.DECISION: "A call that the model made",
    UnitKind.HYPOTHESIS: "A guess of the model's",
    UnitKind.ERROR: "The output of a call that failed",
    UnitKind.TEST_RESULT: "The output of tests",
    UnitKind.TOOL_EVIDENCE: "The output of a tool",
    UnitKind.FILE_SNAPSHOT: "A file, as it was read",
    UnitKind.REASONING: "A reply of the model's",
    UnitKind.PLAN: "A plan or a to-do list",
    UnitKind.STATE_TRANSFER: "A summary or a notice",
    UnitKind.MEMORY_REFERENCE: "A pointer to stored text",
}


def _detail(view: View, unit: Unit, objection: str, width: int) -> list[Part]:
    """What a unit is, with the protocol's words beside that; and then its text."""
    reasons = (f"{reason.replace('_', ' ').lower()} ({reason})" for reason in unit.protected_reasons)
    protection = f"Protected: {', '.join(reasons)}" if unit.protected_reasons else ""
    back = "cannot be recovered" if unit.recoverability is Recoverability.NONE else "recoverable"
    what = f"{_KINDS[unit.kind]} ({unit.kind}, {unit.authority})"
    facts = f"{what} · ~{unit.tokens:,} tokens · {back} ({unit.recoverability})"
    notes = ((objection and f"Refused: {objection}", BAD), (protection, WARN), (facts, MUTED))
    heading = ((row, style) for note, style in notes if note for row in wrapped(note, width))
    return [*heading, *wrapped(view.read(unit), width, PREVIEW_CHARS)]
