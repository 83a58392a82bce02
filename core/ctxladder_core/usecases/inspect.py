"""Runs every decision on a conversation, in order, and gathers them in one report.

A report, and the entries behind it.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import Refusal
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.entry import CALL, Entry
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Conversation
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
from ctxladder_core.shrink.context import counterparts
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.shrink.stand_ins import all_originals, reference_to, with_reference
from ctxladder_core.status.breakdown import Breakdown, Point, TokenMap, map_tokens, timeline_of
from ctxladder_core.status.capsule_texts import gate_request
from ctxladder_core.status.diagnosis import Diagnosis
from ctxladder_core.status.facts import Row, SessionInfo
from ctxladder_core.status.pressure import Growth, Pressure
from ctxladder_core.status.quota import Quota
from ctxladder_core.status.standing import Verdict
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.export_check import ExportCheck
from ctxladder_core.usecases.ladder_report import ContextInfo, HistoryInfo
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.prepare import Prepared, Source, fit, judge_source, prepare_export
from ctxladder_core.usecases.session_index import SessionIndex
from ctxladder_core.usecases.sessions import model_of
from ctxladder_core.usecases.targets import (
    default_agent,
)
from ctxladder_core.usecases.triage import other_agent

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
    """The id of the latest export of this session, if the work went on there."""
    diagnosis: Diagnosis | None
    """If the server refused the last request."""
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


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """What can be shown of a session before any ladder has run."""

    source: Source
    row: Row
    token_map: TokenMap
    """The entries behind the breakdown."""
    breakdown: Breakdown
    timeline: tuple[Point, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Prepared):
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
        context = fit(self.source, self.target, self.choices, replace(self.options, policy=policy), progress).context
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
    with SessionIndex(source.machine) as index:
        row = status.row(index.successor_of(status.facts.session))
    token_map = map_tokens(conversation, source.calibration, status.pressure.used_tokens)
    return Survey(source, row, token_map, token_map.breakdown(), timeline_of(conversation, source.calibration))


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
        diagnosis=prepared.diagnosis,
        history=HistoryInfo.of(context),
        pressure=status.pressure,
        growth=row.growth,
        breakdown=survey.breakdown,
        timeline=survey.timeline,
        quota=status.quota,
        gate=gate.decision,
        export=prepared.check,
        context=ContextInfo.of(context, source.conversation, options.policy, progress),
        hand_over=context.hand_over,
        plan_stages=prepared.review.stages if prepared.review else (),
        capsule=gate.capsule,
        capsule_check=_check(gate.capsule) if gate.capsule else None,
        replacement_intent=gate.replacement_intent,
        findings=prepared.findings,
    )
    return Inspection(**vars(prepared), survey=survey, report=report)


def session_snapshot(conversation: Conversation, *, machine: Machine | None = None) -> Snapshot:
    """A session's inventory, in its own model's tokens."""
    model = model_of(machine or Machine.current(), conversation.provider, conversation.model)
    return snapshot_for(conversation, model.meter)


def rescue_options(source: Source, options: Options) -> Options:
    """The options that an inspector starts with: with the quota out, the target is another agent."""
    if options.to or options.model or not source.status.quota.exhausted:
        return replace(options, to=options.to or default_agent(source.conversation))
    with SessionIndex(source.machine) as index:
        return replace(options, to=other_agent(source.status, index))


def _check(capsule: Capsule) -> CapsuleCheck:
    try:
        verify_capsule(capsule)
    except Refusal:
        return CapsuleCheck(verified=False, fields=field_use(capsule))
    return CapsuleCheck(verified=True, fields=field_use(capsule))
