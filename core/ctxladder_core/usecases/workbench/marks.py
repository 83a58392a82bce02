"""The operator's marks, and the plan that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.planning.authorization import Permission, authorize_explicit
from ctxladder_core.planning.inventory import Snapshot
from ctxladder_core.planning.plan import Action, CompactionPlan, PlanDecision, expand_plan
from ctxladder_core.planning.review import PlanReview, mark, plan_of_marks


@dataclass(frozen=True, slots=True)
class Mark:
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
