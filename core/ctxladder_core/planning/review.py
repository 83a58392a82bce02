"""Takes a plan through its four stages and keeps the result of each, for a report or a screen."""

from collections.abc import Iterable
from dataclasses import dataclass

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import CtxladderError, Refusal
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.wording import counted
from ctxladder_core.planning.authorization import Permission, PlanStatus, Runtime, ValidatedPlan, authorize_explicit
from ctxladder_core.planning.inventory import Snapshot, Unit
from ctxladder_core.planning.plan import (
    Action,
    CompactionPlan,
    Importance,
    PlanDecision,
    Proposal,
    bind_plan,
    expand_plan,
    parse_plan,
)

STAGES = ("parse", "bind", "expand", "authorize")
EXPLANATIONS = {
    "PROTECTED_UNIT": "a protected unit can only be kept",
    "AUTHORITY_VIOLATION": "a source of truth cannot be moved out",
    "NON_RECOVERABLE": "it could not be recalled afterwards",
    "INVALID_COMPRESSION_TARGET": "it is no larger than its excerpt would be",
    "ACTIVE_DEPENDENCY": "a unit that stays needs it",
    "PLAN_REJECTED": "the inventory's dependencies are broken",
}
_COMPRESSED_SHARE = 4
_SMALLEST_EXCERPT = 160


class Stage(Document):
    name: str
    passed: bool | None
    """Null if an earlier stage failed."""
    result: str


@dataclass(frozen=True, slots=True)
class PlanReview:
    stages: tuple[Stage, ...]
    plan: CompactionPlan | None = None
    proposals: tuple[Proposal, ...] = ()
    validated: ValidatedPlan | None = None
    """It lists only the units that the plan mentions."""
    error: CtxladderError | None = None
    """Why the plan must not be applied, if it must not."""


def review_plan(
    source: CompactionPlan | str | bytes,
    snapshot: Snapshot,
    required_reduction: int,
    progress: Progress = no_progress,
) -> PlanReview:
    results: list[str] = []
    plan = validated = error = None
    proposals: tuple[Proposal, ...] = ()
    try:
        plan = source if isinstance(source, CompactionPlan) else parse_plan(source)
        results.append(f"{plan.plan_id}, {counted(len(plan.decisions), 'decision')}")
        bind_plan(plan, snapshot)
        results.append(snapshot.inventory.id)
        proposals = expand_plan(plan, snapshot, progress=progress)
        results.append(f"{counted(len(proposals) - len(plan.decisions), 'unit')} kept by default")
        validated = authorize_explicit(plan, proposals, required_reduction, progress)
        if validated.status is PlanStatus.REJECTED:
            raise Refusal("PLAN_REJECTED", f"The plan is rejected: {why_rejected(validated)}.")
        results.append(f"{validated.status}: {_share_removed(validated.runtime, snapshot)}")
    except CtxladderError as fault:
        error = fault
    stages = [Stage(name=name, passed=True, result=result) for name, result in zip(STAGES, results, strict=False)]
    if error:
        stages.append(Stage(name=STAGES[len(stages)], passed=False, result=f"{error.code}: {error.message}"))
    stages += [Stage(name=name, passed=None, result="not reached") for name in STAGES[len(stages) :]]
    return PlanReview(tuple(stages), plan, proposals, validated, error)


def savings(runtime: Runtime) -> str:
    """The figures are the inventory's, and so differ from a ladder's, which are the target's."""
    bound, required = runtime.potential_reduction_upper_bound, runtime.required_reduction_tokens
    needed = f", with {required:,} needed" if required else ""
    rest = "; the ladder does the rest" if bound < required else ""
    return f"removes at most {bound:,} of the inventory's tokens{needed}{rest}"


def _share_removed(runtime: Runtime, snapshot: Snapshot) -> str:
    """As a share, it stands beside the ladder's saving, which is in the target's tokens, without contradicting it."""
    tokens = runtime.potential_reduction_upper_bound, runtime.required_reduction_tokens
    bound, required = (-(-100 * each // max(1, snapshot.total_tokens)) for each in tokens)
    return f"removes at most {bound}% of the inventory" + (f", with {required}% needed" if required else "")


def why_rejected(validated: ValidatedPlan) -> str:
    rejected = [decision for decision in validated.decisions if decision.permission is Permission.REJECTED]
    named = [f"{'+'.join(decision.reason_codes)} on {decision.unit_id}" for decision in rejected[:3]]
    return ", ".join(validated.reason_codes or [*named, *(["…"] if len(rejected) > 3 else [])])


def mark(unit: Unit, action: Action) -> PlanDecision:
    """The operator's choice for a unit, as a plan's decision. COMPRESS aims at a quarter, but leaves an excerpt."""
    tokens = max(_SMALLEST_EXCERPT, unit.tokens // _COMPRESSED_SHARE)
    target = {"target_tokens": tokens} if action is Action.COMPRESS else {}
    importance = Importance.HIGH if action is Action.KEEP else Importance.LOW
    return PlanDecision(
        unit_id=unit.id, action=action, importance=importance, reason="Marked by the operator", **target
    )


def plan_of_marks(marks: Iterable[PlanDecision], snapshot: Snapshot) -> CompactionPlan:
    """Bind marks to the snapshot as it is now. A mark whose unit has gone goes with it."""
    known = {unit.id for unit in snapshot.units}
    decisions = tuple(decision for decision in marks if decision.unit_id in known)
    plan_id = f"plan_marks_{snapshot.inventory.id[-16:]}"
    return CompactionPlan(schema_version=1, plan_id=plan_id, inventory=snapshot.inventory, decisions=decisions)
