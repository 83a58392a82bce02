"""Runs every decision on a conversation, in order, and gathers them in one report."""

from dataclasses import replace
from datetime import UTC, datetime

from ctxladder_core.base.errors import Refusal
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.gate.capsule import Capsule, field_use, verify_capsule
from ctxladder_core.gate.decision import GateResult, decide, evaluate_gate
from ctxladder_core.models.calibration import Calibration
from ctxladder_core.planning.applying import choices_of
from ctxladder_core.planning.inventory import Snapshot, take_snapshot
from ctxladder_core.planning.review import PlanReview, review_plan
from ctxladder_core.planning.units import Seen, counterparts, derive_snapshot, unit_number
from ctxladder_core.shrink.context import Outcome
from ctxladder_core.shrink.hand_over import Reason
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.breakdown import map_tokens
from ctxladder_core.status.capsule_texts import gate_request
from ctxladder_core.status.diagnosis import diagnose
from ctxladder_core.status.growth import growth_of
from ctxladder_core.status.pressure import Pressure, measure_pressure
from ctxladder_core.status.quota import Quota, quota_of
from ctxladder_core.status.session import SessionInfo
from ctxladder_core.status.situation import expiry, situation_of
from ctxladder_core.status.timeline import timeline_of
from ctxladder_core.store.heritage import heritage_of
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.allowance import allow_export
from ctxladder_core.usecases.availability import offered_targets, warn_of_quota
from ctxladder_core.usecases.choose_target import (
    calibration_of,
    default_agent,
    model_of,
    target_for,
    warn_of_compaction,
    warn_of_project,
)
from ctxladder_core.usecases.inspection import Inspection as Inspection
from ctxladder_core.usecases.masking.exporting import say_masked
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.report import (
    CapsuleCheck,
    ContextInfo,
    HistoryInfo,
    Report,
)
from ctxladder_core.usecases.shrinking import Shrinking
from ctxladder_core.usecases.status_line_figures import with_status_line_figures


def inspect_session(
    conversation: Conversation,
    options: Options | None = None,
    now: datetime | None = None,
    *,
    snapshot: Snapshot | None = None,
    store: Store | None = None,
    progress: Progress = no_progress,
) -> Inspection:
    """Decide everything about a conversation. It writes nothing.

    `snapshot` is the one that a plan is checked against, if the caller has it already.
    """
    options, now = options or Options(), now or datetime.now(UTC)
    reported = with_status_line_figures(conversation)
    calibration = calibration_of(conversation)
    pressure = measure_pressure(reported, calibration, model_of(conversation), options.window, now)
    quota = quota_of(reported, now)
    heritage = heritage_of(conversation, store or Store())
    target = target_for(
        reported, options.to,
        model=options.model, window=options.window, raw_history=options.raw_history, cwd=options.cwd,
        calibration=calibration, personal_rules=options.personal_rules,
        lineage=heritage.manifest.lineage if heritage.manifest else None,
    )  # fmt: skip

    review = _review(conversation, options, snapshot, calibration, target, progress)
    choices, decided = None, frozenset[int]()
    if review and not review.error and not options.inventory:
        choices = choices_of(review.proposals, calibration.meter, counterparts(conversation, target))
        decided = frozenset(unit_number(proposal.unit.id) for proposal in review.proposals if proposal.explicit)
    shrinking = Shrinking(conversation, heritage, target, _reason(quota, pressure, options), choices, decided)
    context, unfittable, masking = shrinking.run(options, progress)

    situation = options.worker or situation_of(conversation, pressure, options.threshold, now)
    if options.worker:
        gate = evaluate_gate(options.worker)
    elif (decision := decide(situation)).safe_to_prepare:
        request = gate_request(conversation, context.unshrunk, situation, pressure, quota, now, context.removed)
        gate = evaluate_gate(request)
    else:
        gate = GateResult(decision=decision, capsule=None, replacement_intent=None)

    token_map = map_tokens(conversation, calibration, pressure.used_tokens)
    findings = conversation.findings + target.findings + context.findings + warn_of_quota(conversation, target, now)
    findings += warn_of_compaction(target, context.tokens_after)
    findings += warn_of_project(target) if options.expects_project else ()
    findings += say_masked(context, options.store)
    if diagnosis := diagnose(conversation):
        diagnosis = diagnosis.given(is_shrunk=context.kind is Outcome.SHRUNK)
        findings += (diagnosis.finding(),)
    report = Report(
        session=SessionInfo.of(conversation),
        diagnosis=diagnosis,
        history=HistoryInfo.of(context),
        pressure=pressure,
        growth=growth_of(conversation, calibration.readings, pressure),
        breakdown=token_map.breakdown(),
        timeline=timeline_of(conversation, calibration),
        quota=quota,
        gate=gate.decision,
        export=allow_export(conversation, options, context, unfittable, review, situation),
        context=ContextInfo.of(context, conversation, options.policy, progress),
        hand_over=context.hand_over,
        plan_stages=review.stages if review else (),
        capsule=gate.capsule,
        capsule_check=_check(gate.capsule) if gate.capsule else None,
        replacement_intent=gate.replacement_intent,
        findings=tuple(sorted(findings, key=lambda finding: finding.line or 0)),
    )
    expires_at = expiry(conversation, quota, now)
    return Inspection(
        report, conversation, options, context, review, choices, expires_at, token_map, masking, shrinking
    )


def session_snapshot(conversation: Conversation) -> Snapshot:
    """A session's inventory, in its own model's tokens."""
    return snapshot_for(conversation, Options())


def snapshot_for(
    conversation: Conversation, options: Options, progress: Progress = no_progress, seen: Seen | None = None
) -> Snapshot:
    """The snapshot that a plan is checked against: that of the options' inventory, or else the session's."""
    if options.inventory:
        return take_snapshot(options.inventory)
    return derive_snapshot(conversation, model_of(conversation).meter, progress, seen)


def rescue_options(conversation: Conversation, options: Options, now: datetime) -> Options:
    """The options that an inspector starts with: with the quota out, the target is another agent."""
    to = options.to or default_agent(conversation)
    if not options.to and not options.model and quota_of(conversation, now).exhausted:
        to = next(name for name in offered_targets(conversation, now) if name != conversation.provider)
    return replace(options, to=to)


def _review(
    conversation: Conversation,
    options: Options,
    snapshot: Snapshot | None,
    calibration: Calibration,
    target: Target,
    progress: Progress,
) -> PlanReview | None:
    if options.plan is None:
        return None
    snapshot = snapshot or snapshot_for(conversation, options, progress)
    # The inventory counts in the source's tokens, and the budget in the target's.
    room = int((options.budget or target.default_budget) * calibration.meter.rate / target.meter.rate)
    return review_plan(options.plan, snapshot, max(0, snapshot.total_tokens - room), progress)


def _reason(quota: Quota, pressure: Pressure, options: Options) -> Reason:
    """Why the session is moved, as the hand-over note tells the next model."""
    if quota.exhausted:
        return Reason.QUOTA_OUT
    return Reason.FULL if pressure.utilization_ratio >= options.threshold else Reason.CHOSEN


def _check(capsule: Capsule) -> CapsuleCheck:
    try:
        verify_capsule(capsule)
    except Refusal:
        return CapsuleCheck(verified=False, fields=field_use(capsule))
    return CapsuleCheck(verified=True, fields=field_use(capsule))
