"""All that the inspector draws, the questions that it may ask of it without waiting, and the operator's marks."""

from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import datetime
from enum import StrEnum
from heapq import nlargest
from itertools import pairwise
from operator import itemgetter

from msgspec import Struct

from ctxladder_core.base.documents import Large
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.conversation.entry import LEFT_BEHIND, SUMMARY, Entry
from ctxladder_core.protocols import unit_id, unit_number, unit_prefix
from ctxladder_core.protocols.authorization import (
    EXPLANATIONS,
    Permission,
    PlanReview,
    ValidatedDecision,
    authorize_explicit,
    mark,
    plan_of_marks,
)
from ctxladder_core.protocols.inventory import Snapshot, Unit
from ctxladder_core.protocols.plan import Action, CompactionPlan, PlanDecision, expand_plan
from ctxladder_core.shrink.hand_over import HandOver
from ctxladder_core.shrink.ladder import Change, Fate
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.inspect import Advice, Inspection, Report
from ctxladder_core.usecases.prepare import ContextInfo
from ctxladder_core.usecases.sessions import has_changed
from ctxladder_core.usecases.transcript import Transcript, TranscriptItem


class Mark(Struct, frozen=True):
    action: Action
    in_bulk: bool = False
    """It was put on many units at once. It passes over those that would refuse it, and so never blocks an export."""
    decision: PlanDecision | None = None
    """The decision of the plan file that it came from."""


Marks = Mapping[str, Mark]
"""By unit id."""


def toggled(marks: Marks, unit_ids: Sequence[str], action: Action) -> Marks:
    """Put a mark on some units; or take it off, if all of them have it."""
    if all(unit in marks and marks[unit].action is action for unit in unit_ids):
        freed = set(unit_ids)
        return {unit: kept for unit, kept in marks.items() if unit not in freed}
    return {**marks, **dict.fromkeys(unit_ids, Mark(action, in_bulk=len(unit_ids) > 1))}


def marks_of(review: PlanReview | None) -> Marks:
    """The decisions of a plan file, if it belongs to this inventory."""
    decisions = review.plan.decisions if review and review.plan and review.proposals else ()
    return {decision.unit_id: Mark(decision.action, decision=decision) for decision in decisions}


def plan_of(marks: Marks, snapshot: Snapshot, progress: Progress) -> CompactionPlan:
    marked = (unit for unit in reporting(snapshot.units, progress) if unit.id in marks)
    plan = plan_of_marks([marks[unit.id].decision or mark(unit, marks[unit.id].action) for unit in marked], snapshot)
    if not any(each.in_bulk for each in marks.values()):
        return plan
    verdicts = authorize_explicit(plan, expand_plan(plan, snapshot, progress=progress), 0, progress).decisions
    refused = {verdict.unit_id for verdict in verdicts if verdict.permission is Permission.REJECTED}
    kept = (each for each in plan.decisions if not (each.unit_id in refused and marks[each.unit_id].in_bulk))
    return plan_of_marks(kept, snapshot)


_MOST_LARGEST = 100


class Absence(StrEnum):
    """Why an entry never reaches the ladder."""

    LEFT_OUT = "left out"
    """No export carries its kind."""
    COMPACTED = "compacted"
    """A compaction has replaced it."""
    RESTORED = "restored"
    """It is an earlier export's placeholder, and what it stood for comes back."""


class Jump(Struct, frozen=True):
    """A rise in the timeline that has a cause."""

    point: int
    tokens: int
    cause: str


class View(Large, frozen=True):
    inspection: Inspection
    advice: Advice
    plan_result: str
    now: datetime
    transcript: Transcript
    """The whole session."""
    carried: Transcript
    """What the next model gets."""
    marks: Marks
    """The operator's marks that it was made with, or those of its plan file."""
    verdicts: Mapping[str, ValidatedDecision]
    """The authorization of each unit that the plan or a mark decides on."""
    markable: Set[int]
    """The numbers of the entries that are units."""
    contents: Mapping[str, str]
    """The text of each unit of an inventory file."""
    snapshot: Snapshot | None = None
    """The inventory. It takes reading every body, so it comes in a later view."""
    alternative: ContextInfo | None = None
    """What the other policy would do. It also comes later."""

    @property
    def report(self) -> Report:
        return self.inspection.report

    def is_outdated(self, now: datetime) -> bool:
        survey, machine = self.inspection.survey, self.inspection.source.machine
        has_expired = survey.row.expires_at is not None and now >= survey.row.expires_at
        is_exported = Store.on(machine).version() != survey.store_version
        return has_expired or is_exported or has_changed(self.inspection.conversation, machine)

    def jumps(self) -> list[Jump]:
        """The largest first."""
        steps = enumerate(pairwise(self.report.timeline), 1)
        jumps = (Jump(index, now.tokens - last.tokens, now.cause) for index, (last, now) in steps if now.cause)
        return sorted(jumps, key=lambda jump: -jump.tokens)

    def possible_note(self) -> str:
        """The hand-over note that an export which needs none would get, if it did. It is for a worker to ask."""
        inspection, context = self.inspection, self.inspection.context
        if not context.history:
            return ""
        source, stores = inspection.masking.conversation, inspection.options.store
        reason = inspection.survey.row.standing.reason
        note = HandOver(source, context.history, context.target, reason, stores, context.removed)
        return inspection.body(note.longest(shortened=False))

    def largest(self) -> list[Change]:
        """The largest entries that the ladder starts from, each as a change that changes nothing."""
        context = self.inspection.context
        pairs = nlargest(_MOST_LARGEST, zip(context.unshrunk, context.unshrunk_costs, strict=True), key=itemgetter(1))
        return [Change((entry,), entry, cost, cost, Fate.STAYS, "Before any rung") for entry, cost in pairs]

    def fate(self, entry: Entry) -> Fate | Absence:
        if (fate := self.inspection.fates.get(entry.number)) and entry.kind not in LEFT_BEHIND:
            return fate
        conversation = self.inspection.conversation
        cut = conversation.compactions[-1].index if conversation.compactions else 0
        if entry.sealed and entry.kind is SUMMARY and entry.number in self.markable:
            return Fate.STRIPPED
        if entry.kind is SUMMARY or (cut and entry.number <= conversation.entries[cut - 1].number):
            return Absence.COMPACTED
        return Absence.RESTORED if conversation.lineage and entry.number in self.markable else Absence.LEFT_OUT

    def fate_of_item(self, item: TranscriptItem) -> Fate | Absence:
        """A call stays only if its result does."""
        return next((fate for fate in map(self.fate, reversed(item.entries)) if fate is not Fate.STAYS), Fate.STAYS)

    def fate_of_unit(self, unit: Unit) -> Fate | Absence | None:
        entry = self.entry_of(unit)
        return self.fate(entry) if entry else None

    def item_of(self, entry: Entry) -> TranscriptItem | None:
        place = self.transcript.places.get(entry.number)
        return None if place is None else self.transcript.items[place]

    def entry_of(self, unit: Unit) -> Entry | None:
        """The units of an inventory file have none."""
        return None if self.inspection.options.inventory else self.transcript.entry(unit_number(unit.id))

    def unit_ids(self, entries: Iterable[Entry]) -> list[str]:
        """The ids of those entries that can be marked: the ones that the session's own agent would send."""
        if self.inspection.options.inventory:
            return []
        prefix, markable = unit_prefix(self.inspection.conversation), self.markable
        return [unit_id(prefix, entry.number) for entry in entries if entry.number in markable]

    def read(self, unit: Unit) -> str:
        """It may read the session, so it is for a worker to ask."""
        if entry := self.entry_of(unit):
            return self.transcript.body(entry)
        return self.contents.get(unit.id, unit.preview)

    def standing(self, unit: str, marks: Marks) -> tuple[Mark | None, str]:
        """The mark that holds for a unit, and why it is refused, if it is. `marks` may be newer than this view."""
        mark, verdict = marks.get(unit), self.verdicts.get(unit)
        if mark is None or mark is not self.marks.get(unit):
            return mark, ""
        if verdict is None:
            return None if mark.in_bulk else mark, ""
        codes = (verdict.reason_codes or ("PLAN_REJECTED",)) if verdict.permission is Permission.REJECTED else ()
        return mark, "; ".join(f"{EXPLANATIONS[code]} ({code})" for code in codes)
