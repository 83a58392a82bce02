"""All that an export decides, from top to bottom. `export.py` then writes it.

Judge the source, choose the target, authorize the plan, restore what an earlier export removed, mask, fit, and check.
Whether an export is allowed is decided here alone: the report says it, and the export obeys it.
"""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec import structs
from msgspec.structs import replace

from ctxladder_core.agents import TARGETS, agent_class
from ctxladder_core.base.documents import Document, Large
from ctxladder_core.base.errors import ErrorCode, InputError, Refusal
from ctxladder_core.base.machine import Checkout, Machine
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.text import clip, counted, one_line, rounded
from ctxladder_core.conversation.activity import open_calls
from ctxladder_core.conversation.entry import LEFT_BEHIND, PROMPT, Kind
from ctxladder_core.conversation.model import Conversation, Finding
from ctxladder_core.conversation.permissions import WIDER
from ctxladder_core.protocols import unit_id, unit_prefix
from ctxladder_core.protocols.gate import Situation
from ctxladder_core.shrink.carrying import Loss
from ctxladder_core.shrink.context import (
    Choices,
    ContextPlan,
    Outcome,
    Unfittable,
    counterparts,
    plan_conversation_context,
)
from ctxladder_core.shrink.ladder import Change, Step
from ctxladder_core.shrink.target import Target
from ctxladder_core.status.diagnosis import Diagnosis
from ctxladder_core.status.facts import Status, facts_of
from ctxladder_core.store.texts import Store, StoredPast, stored_past_of
from ctxladder_core.tokens.meter import Calibration
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.inheritance import cannot_hold, not_agreed
from ctxladder_core.usecases.masking import Masking, say_masked
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.restore import restore, starting_point
from ctxladder_core.usecases.sessions import calibration_of, model_of, read_session, status_of
from ctxladder_core.usecases.targets import (
    choose_target,
    warn_of_compaction,
    warn_of_project,
    warn_of_quota,
    warn_of_source_window,
)

if TYPE_CHECKING:
    from ctxladder_core.protocols.authorization import PlanReview
    from ctxladder_core.protocols.inventory import Snapshot

_RECONCILED = "pass --reconciled, or confirm on screen"
_ALLOW_WIDER = "Choose another target; or pass --allow-wider, or agree on screen, to go on without."
_BAD_OPTION: Final = "BAD_OPTION"


class ExportCheck(Document):
    """Whether an export would be written, and if not, what would let it."""

    allowed: bool
    reason: str
    remedy: str | None = None
    code: ErrorCode | None = None
    lifted_by_reconciling: bool = False
    wider: str | None = None
    """Names the limits that the target cannot hold, if only the person's consent can let those go."""

    @property
    def can_be_confirmed(self) -> bool:
        """Whether the person's word is all that an export needs."""
        return self.allowed or self.lifted_by_reconciling or self.code == WIDER


class Source(Large, frozen=True):
    """A session as it was read, and how it stands."""

    conversation: Conversation
    machine: Machine
    calibration: Calibration
    status: Status
    past: StoredPast
    """What the store held for it at that moment."""

    def target(self, options: Options) -> Target:
        lineage = self.conversation.lineage or self.past.lineage
        return choose_target(self.conversation, lineage, self.calibration, self.status, options, self.machine)


class Fitted(NamedTuple):
    context: ContextPlan
    unfittable: str | None
    """Why, if it is."""
    masking: Masking


class Prepared(Large, frozen=True):
    """An export that is ready to be written, if its check allows."""

    source: Source
    options: Options
    target: Target
    """As it was chosen. That of the context has had its rules masked."""
    review: PlanReview | None
    choices: Choices | None
    context: ContextPlan
    masking: Masking
    check: ExportCheck
    diagnosis: Diagnosis | None
    findings: tuple[Finding, ...]

    @property
    def conversation(self) -> Conversation:
        return self.source.conversation

    @property
    def starting_point(self) -> Conversation:
        return starting_point(self.conversation, self.options, self.choices.decided if self.choices else ())


def judge_source(
    conversation: Conversation, options: Options, now: datetime, machine: Machine, store: Store | None = None
) -> Source:
    if options.leaf not in (None, conversation.leaf):
        conversation = read_session(conversation.path, leaf=options.leaf, machine=machine)
    calibration = calibration_of(conversation, machine)
    status = status_of(facts_of(conversation, calibration), machine, now, options.threshold, options.window)
    if options.worker:
        status = structs.replace(status, situation=options.worker.situation())
    return Source(conversation, machine, calibration, status, stored_past_of(conversation, store or Store.on(machine)))


def prepare_export(
    source: Source, options: Options, snapshot: Snapshot | None = None, progress: Progress = no_progress
) -> Prepared:
    """`snapshot` is the one that a plan is checked against, if the caller has it already."""
    conversation, status, machine = source.conversation, source.status, source.machine
    target = source.target(options)
    if options.policy != "classic":
        target = with_checkout(target, machine)
    review, choices = _authorize(source, target, options, snapshot, progress)
    context, unfittable, masking = fit(source, target, choices, options, progress)
    if unfittable and not (options.budget_in(target.window) or target.configured_budget):
        # The small default is no reason to refuse a long last prompt.
        target = structs.replace(target, configured_budget=max(target.roomy_budget, target.default_budget))
        context, unfittable, masking = fit(source, target, choices, options, progress)
    check = check_export(conversation, options, context, unfittable, review, status.situation, machine)

    diagnosis = status.facts.diagnosis and status.facts.diagnosis.given(
        context.kind is Outcome.SHRUNK, target.model != conversation.model
    )
    with SessionIndex(machine) as index:
        findings = (
            *conversation.findings,
            *target.findings,
            *context.findings,
            *warn_of_source_window(status, target),
            *warn_of_quota(status, target, index),
            *warn_of_compaction(target, context.tokens_after),
            *(warn_of_project(target) if options.expects_project else ()),
            *say_masked(context, options.store),
            *(each.finding() for each in (diagnosis, status.facts.failure) if each),
        )
    by_line = tuple(sorted(findings, key=lambda finding: finding.line or 0))
    return Prepared(source, options, target, review, choices, context, masking, check, diagnosis, by_line)


def with_checkout(target: Target, machine: Machine) -> Target:
    return structs.replace(target, checkout=_in_words(machine.checkout_of(Path(target.cwd))))


def _in_words(checkout: Checkout | None) -> str:
    """Whoever wrote the repository chose these texts, so each is on one line. None is cut before it is masked."""
    if not checkout:
        return ""
    branch = f"the branch is {checkout.branch}" if checkout.branch else "no branch is checked out"
    commit = f" and the last commit is `{checkout.commit}`" if checkout.commit else ""
    dirty = " Not committed:" if checkout.dirty else "" if checkout.dirty is None else " Its files are all committed."
    return "\n".join(map(one_line, [f"In Git now, {branch}{commit}.{dirty}", *(checkout.dirty or ())]))


def _authorize(
    source: Source, target: Target, options: Options, snapshot: Snapshot | None, progress: Progress
) -> tuple[PlanReview | None, Choices | None]:
    """The verdict on the operator's plan, and what it asks of the ladder if it is to be applied."""
    if options.plan is None:
        return None, None
    from ctxladder_core.protocols.authorization import review_plan  # These load pydantic, which few exports need.
    from ctxladder_core.protocols.units import choices_of, snapshot_for

    conversation, meter = source.conversation, source.calibration.meter
    table = model_of(source.machine, conversation.provider, conversation.model).meter
    snapshot = snapshot or snapshot_for(conversation, table, options.inventory, progress)
    # The inventory counts in the source's tokens, and the budget in the target's.
    room = int(options.budget_for(target) * meter.rate / target.meter.rate)
    review = review_plan(options.plan, snapshot, max(0, snapshot.total_tokens - room), progress)
    is_applied = not (review.error or options.inventory)
    return review, choices_of(review.proposals, meter, counterparts(conversation, target)) if is_applied else None


def fit(source: Source, target: Target, choices: Choices | None, options: Options, progress: Progress) -> Fitted:
    """What the new session gets. If planning turns out to read a secret that was not yet masked, it starts again."""
    decided = choices.decided if choices else frozenset()
    restored, findings = restore(source.conversation, source.past, target, options, decided, progress)
    masking = Masking(restored, source.past, target, options.keep_secrets, progress)
    budget, reason = options.budget_for(target), source.status.row().standing.reason
    while True:
        try:
            unfittable, context = None, plan_conversation_context(
                masking.conversation, masking.target, budget, options.allow_source_turns,
                policy=options.policy, recall=options.store, choices=choices, reason=reason, progress=progress,
            )  # fmt: skip
        except Unfittable as refusal:
            unfittable, context = refusal.message, refusal.plan
        if not masking.catch_up(context):
            context = replace(context, findings=findings + context.findings, secrets_masked=masking.count(context))
            return Fitted(context, unfittable, masking)


def check_export(
    conversation: Conversation,
    options: Options,
    context: ContextPlan,
    unfittable: str | None,
    review: PlanReview | None,
    situation: Situation,
    machine: Machine,
) -> ExportCheck:
    if conversation.provider not in TARGETS and not options.to:
        reason, remedy = "A list of messages has no client of its own.", f"Pass --to {' or '.join(TARGETS)}."
        return ExportCheck(allowed=False, code=_BAD_OPTION, reason=reason, remedy=remedy)
    if obstacle := _obstacle(options, context, unfittable, review):
        return obstacle
    boundary, target = _boundary(conversation, situation, options), context.target
    if options.allow_wider or not (unheld := not_agreed(target, machine)):
        return boundary
    wider = cannot_hold(target.title, unheld)
    if boundary.allowed:
        return ExportCheck(allowed=False, code=WIDER, reason=wider, remedy=_ALLOW_WIDER, wider=wider)
    return structs.replace(boundary, wider=wider)


def enforce(check: ExportCheck, review: PlanReview | None, reconciled: bool, allow_wider: bool) -> None:
    """Raise what a refusal stands for."""
    if check.allowed or check.code == WIDER or (reconciled and check.lifted_by_reconciling):
        if check.wider and not allow_wider:
            raise Refusal(WIDER, f"{check.wider} {_ALLOW_WIDER}")
        return
    if review and review.error and review.error.code == check.code:
        raise review.error
    error = InputError if check.code == _BAD_OPTION else Refusal
    raise error(check.code or "BAD_OPTION", f"{check.reason} {check.remedy or ''}".strip())


def _obstacle(
    options: Options, context: ContextPlan, unfittable: str | None, review: PlanReview | None
) -> ExportCheck | None:
    """What stands in the way of an export, whatever the operator states."""
    if review and not options.inventory:
        if review.error:
            is_stale = review.error.code == "STALE_INVENTORY"
            reason = "The plan is stale: it was written for another inventory." if is_stale else review.error.message
            remedy = (
                "Write it again from `ctxladder inventory`." if is_stale else "Mend the plan, or take the mark off."
            )
            return ExportCheck(allowed=False, code=review.error.code, reason=reason, remedy=remedy)
        if not options.store and review.removes_something:
            reason = "The plan was authorized because what it removes can be recalled from the store."
            return ExportCheck(allowed=False, code="STORE_REQUIRED", reason=reason, remedy="Leave out --no-store.")
    if context.target.needs_model:
        reason = next(each.message for each in context.target.findings if each.code == "PROVIDER_CHANGED")
        remedy = "Mend the configuration, or name the new provider's model with --model."
        return ExportCheck(allowed=False, code="PROVIDER_CHANGED", reason=reason, remedy=remedy)
    if unfittable:
        ways = ["Raise the budget"]
        if options.policy == "classic":
            ways.append("use the careful policy")
        if context.pinned:
            ways.append("pin less")
        remedy = f"{', or '.join(ways)}."
        return ExportCheck(allowed=False, code="UNFITTABLE", reason=unfittable, remedy=remedy)
    if context.kind in (Outcome.REQUIRES_COMPACTION, Outcome.REQUIRES_PORTABLE_HANDOFF):
        reason = "The source's own model would have to summarise first, and ctxladder calls no model."
        remedy = "Do not allow source turns, so that the ladder does the work."
        return ExportCheck(allowed=False, code="SOURCE_TURN_REQUIRED", reason=reason, remedy=remedy)
    if not context.history:
        return ExportCheck(
            allowed=False, code="NOTHING_TO_EXPORT", reason="The session holds nothing that can be carried."
        )
    return None


def _boundary(conversation: Conversation, situation: Situation, options: Options) -> ExportCheck:
    """Export ignores the threshold, since quota can run out at 30%. It needs only a safe boundary."""
    code: ErrorCode
    if situation.is_unreconciled:
        calls = [] if options.worker else open_calls(conversation)
        code, remedy = "UNKNOWN_EFFECT", f"Check what was done, then {_RECONCILED}."
        reason = "The host reports work whose outcome is unknown."
        if calls:
            named = "; ".join(clip(call.label, 60) for call in calls[:3])
            reason = f"The last turn has {counted(len(calls), 'call')} with no result: {named}."
    elif situation.is_busy:
        code, reason = "SESSION_BUSY", "A turn may still be running."
        remedy = f"Wait for it to end. Or stop the client, then {_RECONCILED}."
    else:
        return ExportCheck(allowed=True, reason="The session is at a safe boundary.")
    if options.reconciled:
        return ExportCheck(
            allowed=True,
            reason="The operator states that the client has stopped and its open calls are checked.",
        )
    return ExportCheck(allowed=False, code=code, reason=reason, remedy=remedy, lifted_by_reconciling=True)


class HistoryInfo(Document):
    """What the target would get unshrunk, in the unit of the budget."""

    tokens: int
    turns: int
    entries: int
    tokens_by_kind: dict[str, int]

    @classmethod
    def of(cls, plan: ContextPlan) -> HistoryInfo:
        by_kind, turns = dict.fromkeys(Kind, 0), 0
        for entry, tokens in zip(plan.unshrunk, plan.unshrunk_costs, strict=True):
            by_kind[entry.kind] += tokens
            turns += entry.kind is PROMPT
        carried = (kind for kind in Kind if kind not in LEFT_BEHIND)
        ranked = {kind.value: by_kind[kind] for kind in sorted(carried, key=lambda kind: -by_kind[kind])}
        return cls(tokens=plan.tokens_before, turns=turns, entries=len(plan.unshrunk), tokens_by_kind=ranked)


class ChangeInfo(Document):
    id: str | None
    """The first of the units that this change touched. A marker that it added is no unit of the source."""
    last_id: str | None
    entries: int
    tokens_before: int
    tokens_after: int
    why: str

    @classmethod
    def of(cls, change: Change, prefix: str) -> ChangeInfo:
        before = change.before
        return cls(
            id=unit_id(prefix, abs(before[0].number)) if before else None,
            last_id=unit_id(prefix, abs(before[-1].number)) if before else None,
            entries=len(before),
            tokens_before=change.tokens_before,
            tokens_after=change.tokens_after,
            why=change.why,
        )


class StepInfo(Document):
    rung: str
    purpose: str
    tokens_before: int
    tokens_after: int
    saved_tokens: int
    entries: int
    units: tuple[ChangeInfo, ...]

    @classmethod
    def of(cls, step: Step, prefix: str, progress: Progress) -> StepInfo:
        return cls(
            rung=step.rung,
            purpose=step.purpose,
            tokens_before=step.tokens_before,
            tokens_after=step.tokens_after,
            saved_tokens=step.tokens_before - step.tokens_after,
            entries=sum([len(change.before) for change in step.changes]) or len(step.changes),
            units=tuple([ChangeInfo.of(change, prefix) for change in reporting(step.changes, progress)]),
        )


class ContextInfo(Document):
    kind: Outcome
    target: str
    account: str | None
    model: str | None
    window_tokens: int
    policy: str
    budget_tokens: int
    tokens_before: int
    tokens_after: int
    source_ratio: float
    """How full the source is."""
    start_ratio: float
    """How full the new session starts, with its agent's overhead. It is an estimate."""
    turns_left: int | None
    """How many turns of the source's latest size it then has room for, if its figures tell."""
    prompts_kept: int
    """How many of the person's prompts stay word for word."""
    secrets_masked: int
    """How many different secrets are masked in the history."""
    steps: tuple[StepInfo, ...]
    losses: tuple[Loss, ...]
    permissions: str
    """What the new session may do, in words."""
    restrictions: tuple[str, ...]
    """The limits of other agents that it is held to, in words."""
    rules_carried: tuple[str, ...]
    rules_withheld: tuple[str, ...]
    """The paths of the person's own rule files, which only `--personal-rules` carries."""

    @property
    def is_for_an_agent(self) -> bool:
        """A document fills no window of ours."""
        return agent_class(self.target).program is not None

    @property
    def room(self) -> str:
        if self.turns_left is None:
            return ""
        turns = "less than one turn" if not self.turns_left else f"about {counted(self.turns_left, 'turn')}"
        return f"room for {'over 99 turns' if self.turns_left > 99 else turns}"

    @property
    def gain(self) -> str:
        """What the person gets. A share may rise though the history is cut, so then the window is named."""
        if not self.is_for_an_agent:
            return f"~{rounded(self.tokens_after)} tokens"
        is_fuller = self.kind is Outcome.SHRUNK and self.start_ratio > self.source_ratio
        window = f" (of a window of {rounded(self.window_tokens)})" if is_fuller else ""
        return ", ".join(filter(None, (f"~{self.source_ratio:.0%} → ~{self.start_ratio:.0%} full{window}", self.room)))

    @classmethod
    def of(cls, plan: ContextPlan, source: Source, policy: str, progress: Progress) -> ContextInfo:
        target, conversation, per_turn = plan.target, source.conversation, source.status.facts.tokens_per_turn
        start = min(target.window, round(plan.tokens_after / (1 + target.margin)) + target.meter.overhead)
        return cls(
            kind=plan.kind,
            target=plan.target.provider,
            account=plan.target.account.partition(":")[2] or None,
            model=plan.target.model,
            window_tokens=plan.target.window,
            policy=policy,
            budget_tokens=plan.budget_tokens,
            tokens_before=plan.tokens_before,
            tokens_after=plan.tokens_after,
            source_ratio=source.status.pressure.utilization_ratio,
            start_ratio=round(start / target.window, 3),
            turns_left=(target.window - start) // per_turn if per_turn > 0 else None,
            prompts_kept=sum(entry.kind is PROMPT and not entry.stands_for for entry in plan.history),
            secrets_masked=plan.secrets_masked,
            steps=tuple(StepInfo.of(step, unit_prefix(conversation), progress) for step in plan.steps),
            losses=plan.losses,
            permissions=plan.target.permissions_in_words,
            restrictions=tuple(map(str, plan.target.restrictions)),
            rules_carried=tuple(rule.path for rule in plan.target.rules),
            rules_withheld=plan.target.withheld_rules,
        )
