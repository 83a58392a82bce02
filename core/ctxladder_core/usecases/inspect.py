"""Runs every decision on a conversation, in order, and gathers them in one report.

A report, and the entries behind it.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from ctxladder_core.base.errors import Refusal
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.entry import CALL, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.protocols.applying import choices_of
from ctxladder_core.protocols.authorization import PlanReview, review_plan
from ctxladder_core.protocols.capsule import Capsule, field_use, verify_capsule
from ctxladder_core.protocols.gate import GateResult, decide, evaluate_gate
from ctxladder_core.protocols.inventory import Snapshot, take_snapshot
from ctxladder_core.protocols.units import Seen, counterparts, derive_snapshot, unit_number
from ctxladder_core.shrink.context import Choices, ContextPlan, Outcome
from ctxladder_core.shrink.hand_over import Reason
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.shrink.stand_ins import all_originals, reference_to, with_reference
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.breakdown import TokenMap, map_tokens, timeline_of
from ctxladder_core.status.capsule_texts import gate_request
from ctxladder_core.status.diagnosis import diagnose
from ctxladder_core.status.pressure import Pressure, growth_of, measure_pressure
from ctxladder_core.status.quota import Quota, quota_of
from ctxladder_core.status.session import SessionInfo
from ctxladder_core.status.situation import expiry, situation_of
from ctxladder_core.store.past import StoredPast, stored_past_of
from ctxladder_core.store.texts import Store
from ctxladder_core.tokens.calibration import Calibration
from ctxladder_core.usecases.export_check import check_export
from ctxladder_core.usecases.masking import Masking, say_masked
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.prepare import Shrinking
from ctxladder_core.usecases.report import (
    CapsuleCheck,
    ContextInfo,
    HistoryInfo,
    Report,
)
from ctxladder_core.usecases.status_line_figures import with_status_line_figures
from ctxladder_core.usecases.targets import (
    calibration_of,
    default_agent,
    model_of,
    offered_targets,
    target_for,
    warn_of_compaction,
    warn_of_project,
    warn_of_quota,
)

_MOST_HASHED = 4_000_000
"""A preview fills in a reference only if that takes reading no more characters than this."""


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """A report, with what a screen or an export needs in order to show or write the entries behind it."""

    report: Report
    conversation: Conversation
    options: Options
    context: ContextPlan
    review: PlanReview | None
    choices: Choices | None
    expires_at: datetime | None
    """When time alone will change the report."""
    token_map: TokenMap
    """The entries behind the report's breakdown."""
    masking: Masking
    _shrinking: Shrinking

    @property
    def past(self) -> StoredPast:
        """What the store held for the session when it was inspected."""
        return self._shrinking.past

    @property
    def as_read(self) -> Conversation:
        """The source with nothing restored and nothing masked."""
        return self._shrinking.conversation

    def body(self, entry: Entry) -> str:
        """An entry's text as the new session would have it."""
        text = self.conversation.readable(entry)
        if not entry.stands_for:
            return text
        small = sum(original.chars for original in entry.stands_for) <= _MOST_HASHED
        return with_reference(text, reference_to(entry.stands_for, self.masking.exact) if small else "<at export>")

    def label(self, entry: Entry) -> str:
        """A few words for an entry. A result goes by its call."""
        return self._calls.get(entry.call_id, entry).label

    def under(self, policy: str, progress: Progress = no_progress) -> ContextInfo:
        """What another policy would do, with all else the same."""
        context = self._shrinking.run(replace(self.options, policy=policy), progress).plan
        return ContextInfo.of(context, self.conversation, policy, progress)

    def prepare(self) -> None:
        """Work out now what `label` and `fates` need, so that a screen never waits for it."""
        _ = self._calls, self.fates

    @cached_property
    def _calls(self) -> dict[str, Entry]:
        return {entry.call_id: entry for entry in self.context.unshrunk if entry.kind is CALL}

    @cached_property
    def fates(self) -> dict[int, Fate]:
        """What becomes of each entry of the unshrunk history, in one word, by its number."""
        fates = {entry.number: Fate.CUT if entry.stands_for else Fate.STAYS for entry in self.context.unshrunk}
        for step in self.context.steps[1:]:
            for change in step.changes:
                fates |= {entry.number: change.fate for entry in all_originals(change.before)}
        twins = counterparts(self.conversation, self.context.target)
        return fates | {number: fates[twin] for number, twin in twins.items() if twin in fates}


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
    past = stored_past_of(conversation, store or Store())
    target = target_for(
        reported, options.to,
        model=options.model, window=options.window, raw_history=options.raw_history, cwd=options.cwd,
        calibration=calibration, personal_rules=options.personal_rules,
        lineage=past.manifest.lineage if past.manifest else None,
    )  # fmt: skip

    review = _review(conversation, options, snapshot, calibration, target, progress)
    choices, decided = None, frozenset[int]()
    if review and not review.error and not options.inventory:
        choices = choices_of(review.proposals, calibration.meter, counterparts(conversation, target))
        decided = frozenset(unit_number(proposal.unit.id) for proposal in review.proposals if proposal.explicit)
    shrinking = Shrinking(conversation, past, target, _reason(quota, pressure, options), choices, decided)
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
        export=check_export(conversation, options, context, unfittable, review, situation),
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
