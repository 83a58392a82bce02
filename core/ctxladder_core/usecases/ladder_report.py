"""What the ladder did, as a report and an export state it."""

from ctxladder_core.base.documents import Document
from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.conversation.entry import LEFT_BEHIND, PROMPT, Kind
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.protocols import unit_id, unit_prefix
from ctxladder_core.shrink.carrying import Loss
from ctxladder_core.shrink.context import ContextPlan, Outcome
from ctxladder_core.shrink.ladder import Change, Step


class HistoryInfo(Document):
    """What the target would get unshrunk, in the unit of the budget."""

    tokens: int
    turns: int
    entries: int
    tokens_by_kind: dict[str, int]

    @classmethod
    def of(cls, plan: ContextPlan) -> "HistoryInfo":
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
    def of(cls, change: Change, prefix: str) -> "ChangeInfo":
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
    def of(cls, step: Step, prefix: str, progress: Progress) -> "StepInfo":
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
    model: str | None
    window_tokens: int
    policy: str
    budget_tokens: int
    tokens_before: int
    tokens_after: int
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

    @classmethod
    def of(cls, plan: ContextPlan, conversation: Conversation, policy: str, progress: Progress) -> "ContextInfo":
        return cls(
            kind=plan.kind,
            target=plan.target.provider,
            model=plan.target.model,
            window_tokens=plan.target.window,
            policy=policy,
            budget_tokens=plan.budget_tokens,
            tokens_before=plan.tokens_before,
            tokens_after=plan.tokens_after,
            prompts_kept=sum(entry.kind is PROMPT and not entry.stands_for for entry in plan.history),
            secrets_masked=plan.secrets_masked,
            steps=tuple(StepInfo.of(step, unit_prefix(conversation), progress) for step in plan.steps),
            losses=plan.losses,
            permissions=plan.target.permissions_in_words,
            restrictions=tuple(map(str, plan.target.restrictions)),
            rules_carried=tuple(rule.path for rule in plan.target.rules),
            rules_withheld=plan.target.withheld_rules,
        )
