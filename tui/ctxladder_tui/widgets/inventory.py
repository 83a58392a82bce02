"""The Inventory tab: every unit, and the operator's marks on them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.message import Message

from ctxladder_core.facade.basics import CtxladderError, counted
from ctxladder_core.facade.protocols import Action, Permission, PlanDecision, Unit, read_plan_text, write_plan
from ctxladder_core.facade.workbench import EXPLANATIONS, Marks, Units, View, mark, plan_of_marks
from ctxladder_tui.background import cancellable, check_cancelled
from ctxladder_tui.screens.dialogs import AskScreen, ReaderScreen, tell
from ctxladder_tui.widgets.drawing import BAD, MUTED, WARN, block, cell, line, spread, tick
from ctxladder_tui.widgets.keys import in_order
from ctxladder_tui.widgets.page import Page
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.rows import Rows
from ctxladder_tui.widgets.tab import Tab
from ctxladder_tui.widgets.unit_list import FILTERS, SORTS, Listing, heading, unit_row


class InventoryTab(Tab):
    BINDINGS = in_order(
        Binding("space", "mark('KEEP')", "keep", tooltip="Pin the unit: no rung touches it."),
        Binding("c", "mark('COMPRESS')", "compress", tooltip="Cut the unit to an excerpt of a quarter."),
        Binding("x", "mark('EXTERNALIZE')", "externalize", tooltip="Leave a placeholder that recalls it."),
        Binding("d", "mark('EVICT')", "evict", tooltip="Remove it. The same key again takes a mark off."),
        Binding("slash", "search", "search", key_display="/", tooltip="Search the whole text of every unit."),
        Binding("s", "cycle('sort')", "sort", tooltip="Change the order."),
        Binding("f", "cycle('filter')", "filter", tooltip="Show only one sort of unit."),
        Binding("enter", "read", "read", show=False, tooltip="Read all of the unit."),
        Binding("u", "unmark", "unmark all", show=False, tooltip="Take off every mark, or close the plan."),
        Binding("w", "save", "save", show=False, tooltip="Save the marks as a plan file."),
        Binding("o", "load", "load", show=False, tooltip="Load a plan file."),
    )

    @dataclass
    class Chose(Message):
        """The operator now wants these marks, or else this plan file."""

        marks: Marks
        plan: bytes | None = None

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._listing = Listing()
        self._marks: Marks = {}
        self._from_file = view.inspection.options.plan is not None
        self._plan_name = "plan.json"
        self._rows: Rows[Unit] = Rows(self._draw_unit, id="units")

    def compose(self) -> ComposeResult:
        yield Panel(id="stages")
        yield Panel(id="heading")
        yield self._rows.add_class("main")
        yield Panel(id="detail")
        yield Page()

    def draw(self) -> None:
        review = self.view.inspection.review
        if self._from_file and review:
            decisions = review.plan.decisions if review.plan and review.proposals else ()
            self._marks = {decision.unit_id: decision for decision in decisions}
        self.query_one("#stages", Panel).show(self._draw_stages)
        self.query_one("#heading", Panel).show(lambda width: cell(line("  ", heading(width - 3)), width))
        self._rows.when_empty = "No unit matches." if self.view.units else "Reading every unit…"
        self._rows.refresh()
        if self.view.units:
            self._select(self.view.units, self.view, self._listing)

    @work(thread=True, exclusive=True, description="select")
    @cancellable
    def _select(self, units: Units, view: View, listing: Listing) -> None:
        try:
            chosen = listing.select(units, view, self._marks, check_cancelled)
        except CtxladderError as error:
            tell(self, error)
            return
        places = {unit.id: index for index, unit in enumerate(chosen)}
        check_cancelled()
        self.call_later(self._list, chosen, places)

    def _list(self, chosen: list[Unit], places: dict[str, int]) -> None:
        current = self._rows.current
        refused = (places[unit] for unit in self._marks if unit in places and self._objections(chosen[places[unit]]))
        self._rows.show(chosen, places.get(current.id) if current else min(refused, default=0))
        self.query_one("#stages", Panel).on_resize()

    @on(Rows.Moved)
    def _show_unit(self) -> None:
        unit, units = self._rows.current, self.view.units
        self.query_one("#detail", Panel).show(partial(self._draw_detail, unit))
        if unit and units:
            self.query_one(Page).show((unit.id, unit.content_digest), partial(units.read, unit))
        else:
            self.query_one(Page).show(None, str)

    @on(Rows.Chosen)
    def action_read(self) -> None:
        if (unit := self._rows.current) and self.view.units:
            self.app.push_screen(ReaderScreen({unit.id: partial(self.view.units.read, unit)}))

    def action_mark(self, action: str) -> None:
        if unit := self._rows.current:
            marks: dict[str, PlanDecision] = dict(self._marks)
            old = marks.pop(unit.id, None)
            if old is None or old.action != action:
                marks[unit.id] = mark(unit, Action(action))
            self._choose(marks)

    def action_unmark(self) -> None:
        self._choose({})

    def _choose(self, marks: Marks, plan: bytes | None = None) -> None:
        self._marks, self._from_file = marks, plan is not None
        self._rows.refresh()
        self.post_message(self.Chose(marks, plan))

    def action_cycle(self, setting: str) -> None:
        listing = self._listing
        if setting == "sort":
            self._relist(replace(listing, sort=_after(listing.sort, SORTS)))
        else:
            self._relist(replace(listing, filter=_after(listing.filter, FILTERS)))

    async def action_search(self) -> None:
        question = AskScreen("Search for (nothing shows all again)", self._listing.search, self._search)
        await self.app.push_screen(question)

    def _search(self, words: str) -> None:
        self._relist(replace(self._listing, search=words))

    def _relist(self, listing: Listing) -> None:
        self._listing = listing
        self._rows.show((), 0)
        self.draw()

    async def action_save(self) -> None:
        await self.app.push_screen(AskScreen("Save the marks as", self._plan_name, self._save))

    def _save(self, name: str) -> None:
        if self.view.units:
            plan = plan_of_marks(self._marks.values(), self.view.units.snapshot)
            write_plan(plan, Path(name).expanduser())
            self._plan_name = name
            tell(self, f"Saved {counted(len(plan.decisions), 'mark')} to {name}")

    async def action_load(self) -> None:
        await self.app.push_screen(AskScreen("Load the plan", self._plan_name, self._load))

    def _load(self, name: str) -> None:
        self._choose({}, read_plan_text(Path(name).expanduser()))
        self._plan_name = name

    def _draw_stages(self, width: int) -> Content:
        units, report = self.view.units, self.view.inspection.report
        size = ""
        if units:
            total = counted(len(units.snapshot.units), "unit")
            size = (
                f"{len(self._rows.items):,} of {total} · ~{units.snapshot.total_tokens:,} tokens at the source's rate"
            )
        stages = [line(tick(stage.passed), cell(stage.name, 10), (stage.result, MUTED)) for stage in report.plan_stages]
        if stages and self.app.size.height < 30:
            last = [stage for stage in report.plan_stages if stage.passed is not None][-1]
            chain = (line(tick(stage.passed), stage.name) for stage in report.plan_stages)
            stages = [Content("  ").join(chain), line((last.result, MUTED if last.passed else BAD))]
        return block([spread(size, (str(self._listing), MUTED), width), *(cell(row, width) for row in stages)])

    def _objections(self, unit: Unit) -> tuple[str, ...]:
        verdict, decision = self.view.verdicts.get(unit.id), self._marks.get(unit.id)
        current = verdict and decision and verdict.proposed_action is decision.action
        if verdict and current and verdict.permission is Permission.REJECTED:
            return verdict.reason_codes or ("PLAN_REJECTED",)
        return ()

    def _draw_unit(self, unit: Unit, width: int) -> Content:
        decision = self._marks.get(unit.id)
        return unit_row(
            unit,
            decision.action if decision else "",
            bool(self._objections(unit)),
            self.view,
            width,
        )

    def _draw_detail(self, unit: Unit | None, width: int) -> Content:
        if unit is None:
            return Content()
        decision = self._marks.get(unit.id)
        if objections := self._objections(unit):
            reasons = "; ".join(f"{code}: {EXPLANATIONS[code]}" for code in objections)
            return cell((f"Refused. {reasons}", BAD), width)
        facts = line(
            (f"{decision.action}  " if decision else "", "bold"),
            ("".join(f"{reason}  " for reason in unit.protected_reasons), WARN),
            (f"{unit.id} · recoverable: {unit.recoverability}", MUTED),
        )
        return cell(facts, width)


def _after(name: str, names: Iterable[str]) -> str:
    cycle = list(names)
    return cycle[(cycle.index(name) + 1) % len(cycle)]
