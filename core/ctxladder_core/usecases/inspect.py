"""Gathers every decision on a conversation in one report, and says what to do next.

The urgency of that advice follows the next step, not any one verdict: a gate that is not required is no comfort beside
an export that is refused.
"""

import dataclasses
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from ctxladder_core.agents import agent_class
from ctxladder_core.base.documents import Document, Large
from ctxladder_core.base.errors import Refusal
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.text import counted, rounded
from ctxladder_core.conversation.entry import CALL, Entry
from ctxladder_core.conversation.model import Conversation, Finding, LongerBranch, Objection
from ctxladder_core.conversation.permissions import WIDER
from ctxladder_core.protocols.authorization import Stage
from ctxladder_core.protocols.capsule import (
    Capsule,
    FieldUse,
    GateResult,
    Intent,
    evaluate_gate,
    field_use,
    verify_capsule,
)
from ctxladder_core.protocols.gate import Decision, decide
from ctxladder_core.protocols.inventory import Snapshot
from ctxladder_core.protocols.units import snapshot_for
from ctxladder_core.shrink.context import Outcome, counterparts
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.shrink.stand_ins import all_originals, reference_to, with_reference
from ctxladder_core.status.breakdown import Breakdown, Point, TokenMap, map_tokens, timeline_of
from ctxladder_core.status.capsule_texts import gate_request
from ctxladder_core.status.diagnosis import Cure, Diagnosis, Failure
from ctxladder_core.status.facts import Quota, Row, SessionInfo, ThreadInfo
from ctxladder_core.status.pressure import Growth, Pressure
from ctxladder_core.status.standing import Standing, Verdict, WayOut
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.prepare import (
    ContextInfo,
    ExportCheck,
    HistoryInfo,
    Prepared,
    Source,
    fit,
    judge_source,
    prepare_export,
)
from ctxladder_core.usecases.sessions import model_of
from ctxladder_core.usecases.targets import default_target, listed_as, offered_targets
from ctxladder_core.usecases.ways import Ways, needs_an_export

_MOST_HASHED = 4_000_000
"""A preview fills in a reference only if that takes reading no more characters than this."""


class CapsuleCheck(Document):
    """The verifier's result on the report's own capsule, and each field against its bound."""

    verified: bool
    fields: tuple[FieldUse, ...]


class Report(Document, kw_only=True):
    """Every decision about one session. The screens draw it, and `--json` prints it."""

    schema_version: Literal[1] = 1
    session: SessionInfo
    verdict: Verdict
    successor: str | None
    """The id of the export of this session in which the work went on, if it did."""
    thread: ThreadInfo
    diagnosis: Diagnosis | None
    """If the server refused the last request."""
    failure: Failure | None
    """If it failed in some other way."""
    history: HistoryInfo
    pressure: Pressure
    growth: Growth | None
    breakdown: Breakdown
    timeline: tuple[Point, ...]
    quota: Quota
    gate: Decision
    export: ExportCheck
    context: ContextInfo
    hand_over: str | None
    """The note that the next model gets at the end of the history."""
    plan_stages: tuple[Stage, ...]
    capsule: Capsule | None
    capsule_check: CapsuleCheck | None
    replacement_intent: Intent | None
    findings: tuple[Finding, ...]


class Survey(Large, frozen=True):
    """What can be shown of a session before any ladder has run."""

    source: Source
    row: Row
    token_map: TokenMap
    """The entries behind the breakdown."""
    breakdown: Breakdown
    timeline: tuple[Point, ...]
    store_version: tuple[int, ...]
    """An export or an undo changes it, and may change the successor."""


class Inspection(Prepared, frozen=True, dict=True):
    """A prepared export with its report, and what a screen needs in order to show the entries behind that."""

    survey: Survey
    report: Report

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
        context = fit(
            self.source, self.target, self.choices, dataclasses.replace(self.options, policy=policy), progress
        ).context
        return ContextInfo.of(context, self.source, policy, progress)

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
    machine: Machine | None = None,
    progress: Progress = no_progress,
) -> Inspection:
    """Decide everything about a conversation. It changes no session, and nothing in the store.

    `snapshot` is the one that a plan is checked against, if the caller has it already.
    """
    options = options or Options()
    source = judge_source(conversation, options, now or datetime.now(UTC), machine or Machine.current(), store)
    return inspect(survey_of(source), options, snapshot, progress)


def survey_of(source: Source) -> Survey:
    conversation, status = source.conversation, source.status
    store_version = Store.on(source.machine).version()
    with SessionIndex(source.machine) as index:
        row = index.row_of(status)
    token_map = map_tokens(conversation, source.calibration, status.pressure.used_tokens)
    timeline = timeline_of(conversation, source.calibration)
    return Survey(source, row, token_map, token_map.breakdown(), timeline, store_version)


def inspect(survey: Survey, options: Options, snapshot: Snapshot | None, progress: Progress) -> Inspection:
    source, row, status = survey.source, survey.row, survey.source.status
    prepared = prepare_export(source, options, snapshot, progress)
    context, request = prepared.context, options.worker
    if not request and (decision := decide(status.situation)).safe_to_prepare:
        request = gate_request(source.conversation, context.unshrunk, status, context.removed)
    gate = evaluate_gate(request) if request else GateResult(decision, None, None)
    report = Report(
        session=row.session,
        verdict=row.verdict,
        successor=row.successor,
        thread=row.thread,
        diagnosis=prepared.diagnosis,
        failure=row.failure,
        history=HistoryInfo.of(context),
        pressure=status.pressure,
        growth=row.growth,
        breakdown=survey.breakdown,
        timeline=survey.timeline,
        quota=status.quota,
        gate=gate.decision,
        export=prepared.check,
        context=ContextInfo.of(context, source, options.policy, progress),
        hand_over=context.hand_over,
        plan_stages=prepared.review.stages if prepared.review else (),
        capsule=gate.capsule,
        capsule_check=_check(gate.capsule) if gate.capsule else None,
        replacement_intent=gate.replacement_intent,
        findings=prepared.findings,
    )
    return Inspection(**asdict(prepared), survey=survey, report=report)


def session_snapshot(conversation: Conversation, *, machine: Machine | None = None) -> Snapshot:
    """A session's inventory, in its own model's tokens."""
    model = model_of(machine or Machine.current(), conversation.provider, conversation.model)
    return snapshot_for(conversation, model.meter)


def rescue_options(source: Source, options: Options) -> Options:
    """The options that an inspector starts with. The target is where `go` would take a session that is stuck."""
    status = source.status
    if options.to or options.model or not status.row().standing.way_out:
        return dataclasses.replace(options, to=options.to or default_target(status.session))
    with SessionIndex(source.machine) as index:
        way = Ways(source, index.threads_around([status])[0], options, index).best(None, ())
        others = (name for name in offered_targets(status, index) if name != status.session.runs_in)
        return dataclasses.replace(options, to=next(others) if way.must_wait else way.account)


def _check(capsule: Capsule) -> CapsuleCheck:
    try:
        verify_capsule(capsule)
    except Refusal:
        return CapsuleCheck(verified=False, fields=field_use(capsule))
    return CapsuleCheck(verified=True, fields=field_use(capsule))


class Urgency(StrEnum):
    NONE = "none"
    WAIT = "wait"
    """Nothing has to be done yet."""
    MOVE = "move"
    """The session should be exported, and can be."""
    MEND = "mend"
    """Something has to be checked or changed before any export."""


class NextStep(StrEnum):
    NOTHING = "nothing"
    WATCH = "watch"
    GO = "go"
    CHOOSE_TARGET = "choose-target"
    CHOOSE_BRANCH = "choose-branch"
    RECONCILE = "reconcile"
    RAISE_BUDGET = "raise-budget"
    SHRINK_HERE = "shrink-here"
    AGREE = "agree"
    NAME_MODEL = "name-model"
    MEND_PLAN = "mend-plan"
    NO_WAY = "no-way"


class Advice(Struct, frozen=True):
    urgency: Urgency
    trouble: str
    """The session's standing in a few words; or, if that is fine, what stops the export."""
    outlook: str
    """One short sentence on where an export stands."""
    step: NextStep
    shows_result: bool = False
    """An export would change something, so its size is worth showing."""
    is_an_aside: bool = False
    """The next step is not that export."""


def advise(inspection: Inspection) -> Advice:
    report = inspection.report
    at_home = listed_as(inspection.target.account) == report.session.runs_in
    advice = _next_step(inspection, at_home)
    is_an_aside = advice.step is NextStep.WATCH or not inspection.survey.row.standing.way_out
    changes = not at_home or report.context.kind is Outcome.SHRUNK or (advice.step is NextStep.GO and not is_an_aside)
    return replace(advice, shows_result=changes and report.export.can_be_confirmed, is_an_aside=is_an_aside)


def _next_step(inspection: Inspection, at_home: bool) -> Advice:
    report, standing = inspection.report, inspection.survey.row.standing
    export, trouble = report.export, standing.headline
    if standing.wants_go and not standing.way_out:
        return Advice(Urgency.MOVE if standing.is_trouble else Urgency.NONE, trouble, standing.advice, NextStep.GO)
    if not export.allowed:
        return _obstacle(report, "" if standing.verdict is Verdict.FINE else trouble)
    target = inspection.target.title
    quota, diagnosis = report.quota, report.diagnosis
    if standing.verdict is Verdict.FAILED and not needs_an_export(inspection.source):
        first = (
            "Check the network and the provider's status, then" if standing.way_out else "Such an error mostly passes:"
        )
        return Advice(Urgency.WAIT, trouble, f"{first} try again in the agent.", NextStep.WATCH)
    if not standing.way_out:
        return _calm(standing, inspection.conversation.longer_branch)
    if any(finding.code == "QUOTA_OUT" for finding in report.findings):
        outlook = f"{target} has no quota for a new session."
        if at_home and (quota.model or quota.needs_payment):
            outlook = f"{'Use another model' if quota.model else 'Add credit'}, or move to another agent."
        return Advice(Urgency.MEND, trouble, outlook, NextStep.CHOOSE_TARGET)
    is_needless = not (report.gate.compact_required or diagnosis or quota.exhausted)
    if at_home and standing.way_out is WayOut.OTHER_AGENT and is_needless:
        return Advice(Urgency.MOVE, trouble, "Another agent could take over.", NextStep.CHOOSE_TARGET)
    if at_home and diagnosis and diagnosis.cure is Cure.NO:
        may_move = diagnosis.objection in (Objection.LOGIN, Objection.ACCESS)
        return Advice(Urgency.MEND, trouble, diagnosis.instead, NextStep.CHOOSE_TARGET if may_move else NextStep.WATCH)
    move = "Go on in a new session" if at_home else f"Move the work to {target}"
    if report.diagnosis and report.diagnosis.cure is not Cure.NO:
        move = f"{'Cure' if report.diagnosis.cure is Cure.YES else 'Try'} it in {target}"
    return Advice(Urgency.MOVE, trouble, f"{move}.", NextStep.GO)


def _calm(standing: Standing, branch: LongerBranch | None) -> Advice:
    """No export would end a trouble."""
    if branch and standing.verdict is Verdict.SHORT_BRANCH:
        outlook = f"Another branch, with {counted(branch.turns, 'turn')}, is left out."
        return Advice(Urgency.MEND, standing.headline, outlook, NextStep.CHOOSE_BRANCH)
    if standing.alarm:
        return Advice(Urgency.WAIT, standing.headline, standing.advice, NextStep.WATCH)
    return Advice(Urgency.NONE, standing.headline, standing.advice or "No need to move.", NextStep.NOTHING)


def _obstacle(report: Report, trouble: str) -> Advice:
    export, context = report.export, report.context
    if export.code == "SESSION_BUSY":
        outlook = "Wait for the turn to end, or stop the agent."
        return Advice(Urgency.WAIT, trouble, outlook, NextStep.RECONCILE)
    if export.code == "UNKNOWN_EFFECT":
        outlook = "Work was cut off, with no result: check what it did."
        return Advice(Urgency.MEND, trouble, outlook, NextStep.RECONCILE)
    if export.code == WIDER:
        outlook = f"{agent_class(context.target).title} cannot keep all the limits of this session."
        return Advice(Urgency.MEND, trouble or "Needs your consent", outlook, NextStep.AGREE)
    if export.code == "PROVIDER_CHANGED":
        outlook, step = "Its provider is not configured, so it would go to another.", NextStep.NAME_MODEL
    elif export.code == "STALE_INVENTORY":
        outlook, step = "The plan is stale: the session has changed.", NextStep.MEND_PLAN
    elif export.code == "UNFITTABLE":
        size, budget = rounded(context.tokens_after), rounded(context.budget_tokens)
        outlook, step = f"Even shrunk it is ~{size}, over the budget of {budget}.", NextStep.RAISE_BUDGET
    elif any(stage.passed is False for stage in report.plan_stages):
        outlook, step = "The plan is refused.", NextStep.MEND_PLAN
    elif context.kind in (Outcome.REQUIRES_COMPACTION, Outcome.REQUIRES_PORTABLE_HANDOFF):
        why = "Over budget" if context.kind is Outcome.REQUIRES_COMPACTION else "Encrypted"
        outlook, step = f"{why}, so its model would summarise.", NextStep.SHRINK_HERE
    else:
        outlook, step = export.reason, NextStep.CHOOSE_TARGET if export.code == "BAD_OPTION" else NextStep.NO_WAY
    return Advice(Urgency.MEND, trouble or "Cannot be exported yet", outlook, step)
