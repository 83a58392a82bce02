"""Decides what the new session gets: what an earlier export removed comes back, then the plan, then the ladder."""

from dataclasses import dataclass, replace

from ctxladder_core.base.progress import Progress
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.shrink.context import Choices, ContextPlan, Unfittable, plan_conversation_context
from ctxladder_core.shrink.hand_over import Reason
from ctxladder_core.shrink.target import Target
from ctxladder_core.store.heritage import Heritage
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.restore.restoring import restore


@dataclass(frozen=True, eq=False, repr=False)
class Shrinking:
    """All that stays the same, whichever policy runs."""

    conversation: Conversation
    heritage: Heritage
    target: Target
    reason: Reason
    choices: Choices | None
    decided: frozenset[int]
    """The numbers of the entries that the operator's plan decides on."""

    def run(self, options: Options, progress: Progress) -> tuple[ContextPlan, str | None]:
        """The plan and, if it is unfittable, why."""
        source, findings = restore(self.conversation, self.heritage, self.target, options, self.decided, progress)
        budget, why = options.budget or self.target.default_budget, None
        try:
            plan = plan_conversation_context(
                source, self.target, budget, options.allow_source_turns,
                policy=options.policy, recall=options.store, choices=self.choices, reason=self.reason,
                progress=progress,
            )  # fmt: skip
        except Unfittable as refusal:
            plan, why = refusal.plan, refusal.message
        return replace(plan, findings=findings + plan.findings), why
