"""Whether an export would be written. This is decided here alone: the report says it, and export obeys it."""

from typing import TYPE_CHECKING

from msgspec import structs

from ctxladder_core.agents import TARGETS
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError, Refusal
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip, counted
from ctxladder_core.conversation.activity import open_calls
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.permissions import WIDER
from ctxladder_core.protocols.gate import Situation
from ctxladder_core.shrink.context import ContextPlan, Outcome
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.permissions import cannot_hold, not_agreed

if TYPE_CHECKING:
    from ctxladder_core.protocols.authorization import PlanReview

_RECONCILED = "pass --reconciled, or confirm on screen"
_ALLOW_WIDER = "Choose another target; or pass --allow-wider, or agree on screen, to go on without."
_BAD_OPTION = "BAD_OPTION"


class ExportCheck(Document):
    """Whether an export would be written, and if not, what would let it."""

    allowed: bool
    reason: str
    remedy: str | None = None
    code: str | None = None
    lifted_by_reconciling: bool = False
    wider: str | None = None
    """Names the limits that the target cannot hold, if only the person's consent can let those go."""

    @property
    def can_be_confirmed(self) -> bool:
        """Whether the person's word is all that an export needs."""
        return self.allowed or self.lifted_by_reconciling or self.code == WIDER


def check_export(
    conversation: Conversation,
    options: Options,
    context: ContextPlan,
    unfittable: str | None,
    review: "PlanReview | None",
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


def enforce(check: ExportCheck, review: "PlanReview | None", reconciled: bool, allow_wider: bool) -> None:
    """Raise what a refusal stands for."""
    if check.allowed or check.code == WIDER or (reconciled and check.lifted_by_reconciling):
        if check.wider and not allow_wider:
            raise Refusal(WIDER, f"{check.wider} {_ALLOW_WIDER}")
        return
    if review and review.error and review.error.code == check.code:
        raise review.error
    error = InputError if check.code == _BAD_OPTION else Refusal
    raise error(check.code or "REFUSED", f"{check.reason} {check.remedy or ''}".strip())


def _obstacle(
    options: Options, context: ContextPlan, unfittable: str | None, review: "PlanReview | None"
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
