"""Authorization: the runtime's own verdict on each proposal, and a plan's review through all four of its stages.

A rejected decision stays visible and is never turned into KEEP. Savings are upper bounds that we compute,
never claims that a plan makes. Only `depends_on` is followed, in linear time and without recursion.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from msgspec import Struct

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import CtxladderError, Refusal
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.text import counted
from ctxladder_core.protocols.inventory import Authority, Identity, Recoverability, Relation, Snapshot, Unit
from ctxladder_core.protocols.plan import (
    Action,
    CompactionPlan,
    Importance,
    PlanDecision,
    Proposal,
    bind_plan,
    expand_plan,
    parse_plan,
)


class Permission(StrEnum):
    AUTHORIZED = "AUTHORIZED"
    AUDIT_ONLY = "AUDIT_ONLY"
    REJECTED = "REJECTED"


class PlanStatus(StrEnum):
    REJECTED = "REJECTED"
    AUTHORIZED_DEFINITELY_INSUFFICIENT = "AUTHORIZED_DEFINITELY_INSUFFICIENT"
    AUTHORIZED_POTENTIALLY_SUFFICIENT = "AUTHORIZED_POTENTIALLY_SUFFICIENT"


class ValidatedDecision(Document):
    unit_id: str
    proposed_action: Action
    permission: Permission
    reason_codes: tuple[str, ...]
    importance: Importance | None
    requested_target_tokens: int | None
    potential_reduction_upper_bound: int
    replacement_cost_unknown: bool


class Runtime(Document, kw_only=True):
    required_reduction_tokens: int
    potential_reduction_upper_bound: int
    actual_reduction_tokens: None = None
    fallback_required: bool


class ValidatedPlan(Document, kw_only=True):
    schema_version: Literal[1] = 1
    plan_id: str
    inventory: Identity
    status: PlanStatus
    reason_codes: tuple[str, ...]
    decisions: tuple[ValidatedDecision, ...]
    runtime: Runtime


_DURABLE = {Recoverability.ARTIFACT, Recoverability.REPOSITORY, Recoverability.MEMORY}
_REMOVALS = {Action.EXTERNALIZE, Action.EVICT}


def _is_unavailable(proposal: Proposal) -> bool:
    return proposal.action in _REMOVALS and proposal.unit.recoverability is Recoverability.NONE


def _moves_the_truth(proposal: Proposal) -> bool:
    return (
        proposal.action is Action.EXTERNALIZE
        and proposal.unit.authority is Authority.SOURCE_OF_TRUTH
        and proposal.unit.recoverability is not Recoverability.REPOSITORY
    )


def _loses_for_good(proposal: Proposal) -> bool:
    return _is_unavailable(proposal) or (
        proposal.action in (Action.COMPRESS, Action.EVICT)
        and proposal.unit.authority is Authority.EVIDENCE
        and proposal.unit.recoverability not in _DURABLE
    )


def _compresses_nothing(proposal: Proposal) -> bool:
    target = proposal.target_tokens
    return proposal.action is Action.COMPRESS and (target is None or target >= proposal.unit.tokens)


_OBJECTIONS: tuple[tuple[str, Callable[[Proposal], bool]], ...] = (
    ("PROTECTED_UNIT", lambda proposal: bool(proposal.unit.protected_reasons)),
    ("AUTHORITY_VIOLATION", _moves_the_truth),
    ("NON_RECOVERABLE", _loses_for_good),
    ("INVALID_COMPRESSION_TARGET", _compresses_nothing),
)


def check_plan(plan: CompactionPlan, snapshot: Snapshot, required_reduction: int = 0) -> ValidatedPlan:
    """Bind, expand and authorize a parsed plan."""
    bind_plan(plan, snapshot)
    return authorize_plan(plan, expand_plan(plan, snapshot), required_reduction)


def authorize_plan(plan: CompactionPlan, proposals: Sequence[Proposal], required_reduction: int = 0) -> ValidatedPlan:
    """Give one decision for each proposal of a plan that is bound and expanded."""
    return _authorize(plan, proposals, proposals, required_reduction, no_progress)


def authorize_explicit(
    plan: CompactionPlan, proposals: Sequence[Proposal], required_reduction: int, progress: Progress
) -> ValidatedPlan:
    """The same verdict, without a decision for each of the many units that are kept by default."""
    explicit = [proposal for proposal in reporting(proposals, progress) if proposal.explicit]
    return _authorize(plan, proposals, explicit, required_reduction, progress)


def _authorize(
    plan: CompactionPlan,
    proposals: Sequence[Proposal],
    listed: Sequence[Proposal],
    required_reduction: int,
    progress: Progress,
) -> ValidatedPlan:
    needs = {
        proposal.unit.id: [link.unit_id for link in proposal.unit.dependencies if link.relation is Relation.DEPENDS_ON]
        for proposal in reporting(proposals, progress)
    }
    if fault := _graph_fault(needs):
        decisions = [_decision(proposal, Permission.REJECTED, ()) for proposal in listed]
    else:
        gone = {proposal.unit.id for proposal in listed if _is_unavailable(proposal)}
        missed = gone and gone & _needed(needs, [unit for unit in needs if unit not in gone])
        decisions = [_judge(proposal, proposal.unit.id in missed) for proposal in reporting(listed, progress)]
    savings = sum(decision.potential_reduction_upper_bound for decision in decisions)
    if fault or any(decision.permission is Permission.REJECTED for decision in decisions):
        status = PlanStatus.REJECTED
    elif savings < required_reduction:
        status = PlanStatus.AUTHORIZED_DEFINITELY_INSUFFICIENT
    else:
        status = PlanStatus.AUTHORIZED_POTENTIALLY_SUFFICIENT
    return ValidatedPlan(
        plan_id=plan.plan_id,
        inventory=plan.inventory,
        status=status,
        reason_codes=(fault,) if fault else (),
        decisions=tuple(decisions),
        runtime=Runtime(
            required_reduction_tokens=required_reduction,
            potential_reduction_upper_bound=savings,
            fallback_required=status is not PlanStatus.AUTHORIZED_POTENTIALLY_SUFFICIENT,
        ),
    )


def _graph_fault(needs: dict[str, list[str]]) -> str | None:
    place = {unit: index for index, unit in enumerate(needs)}
    if all(place.get(target, index) < index for index, targets in enumerate(needs.values()) for target in targets):
        return None  # Units that need only earlier ones can form no cycle.
    if any(target not in needs for targets in needs.values() for target in targets):
        return "MISSING_DEPENDENCY"
    try:
        TopologicalSorter(needs).prepare()
    except CycleError:
        return "DEPENDENCY_CYCLE"
    return None


def _needed(needs: dict[str, list[str]], available: list[str]) -> set[str]:
    """The available units, and all that they need, directly or through others."""
    needed, pending = set(available), list(available)
    while pending:
        for target in needs[pending.pop()]:
            if target not in needed:
                needed.add(target)
                pending.append(target)
    return needed


def _judge(proposal: Proposal, is_missed: bool) -> ValidatedDecision:
    if proposal.action is Action.KEEP:
        return _decision(proposal, Permission.AUTHORIZED, ())
    if proposal.action is Action.PROMOTE_PROPOSAL:
        return _decision(proposal, Permission.AUDIT_ONLY, ("UNSUPPORTED_PROMOTION",))
    codes = [code for code, applies in _OBJECTIONS if applies(proposal)][:1]
    if is_missed:
        codes.append("ACTIVE_DEPENDENCY")
    if codes:
        return _decision(proposal, Permission.REJECTED, tuple(codes))
    return _decision(proposal, Permission.AUTHORIZED, (), proposal.unit.tokens - (proposal.target_tokens or 0))


def _decision(
    proposal: Proposal, permission: Permission, codes: tuple[str, ...], savings: int = 0
) -> ValidatedDecision:
    return ValidatedDecision(
        unit_id=proposal.unit.id,
        proposed_action=proposal.action,
        permission=permission,
        reason_codes=codes,
        importance=proposal.importance,
        requested_target_tokens=proposal.target_tokens,
        potential_reduction_upper_bound=savings,
        replacement_cost_unknown=proposal.action in _REMOVALS,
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


class PlanReview(Struct, frozen=True):
    stages: tuple[Stage, ...]
    plan: CompactionPlan | None = None
    proposals: tuple[Proposal, ...] = ()
    validated: ValidatedPlan | None = None
    """It lists only the units that the plan mentions."""
    error: CtxladderError | None = None
    """Why the plan must not be applied, if it must not."""

    @property
    def removes_something(self) -> bool:
        return any(proposal.action in (*_REMOVALS, Action.COMPRESS) for proposal in self.proposals)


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
