"""Decides what the new session gets: what an earlier export removed returns, then masks, the plan and the ladder."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ctxladder_core.base.progress import Progress
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.shrink.context import Choices, ContextPlan, Unfittable, plan_conversation_context
from ctxladder_core.shrink.hand_over import Reason
from ctxladder_core.shrink.target import Target
from ctxladder_core.store.past import StoredPast
from ctxladder_core.usecases.masking import Masking
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.restore import restore


class Shrunk(NamedTuple):
    plan: ContextPlan
    unfittable: str | None
    """Why, if it is."""
    masking: Masking


@dataclass(frozen=True, eq=False, repr=False)
class Shrinking:
    """All that stays the same, whichever policy runs."""

    conversation: Conversation
    past: StoredPast
    target: Target
    reason: Reason
    choices: Choices | None
    decided: frozenset[int]
    """The numbers of the entries that the operator's plan decides on."""

    def run(self, options: Options, progress: Progress) -> Shrunk:
        source, findings = restore(self.conversation, self.past, self.target, options, self.decided, progress)
        masking = Masking(source, self.past, self.target, options.keep_secrets, progress)
        plan, why = self._plan(masking, options, progress)
        while masking.catch_up(plan):
            plan, why = self._plan(masking, options, progress)
        plan = replace(plan, findings=findings + plan.findings, secrets_masked=masking.count(plan))
        return Shrunk(plan, why, masking)

    def _plan(self, masking: Masking, options: Options, progress: Progress) -> tuple[ContextPlan, str | None]:
        budget = options.budget or self.target.default_budget
        try:
            plan = plan_conversation_context(
                masking.conversation, masking.target, budget, options.allow_source_turns,
                policy=options.policy, recall=options.store, choices=self.choices, reason=self.reason,
                progress=progress,
            )  # fmt: skip
        except Unfittable as refusal:
            return refusal.plan, refusal.message
        return plan, None
