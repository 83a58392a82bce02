"""What came of a plan or of the marks, in a sentence."""

from collections import Counter

from ctxladder_core.base.wording import counted, rounded
from ctxladder_core.planning.applying import APPLY
from ctxladder_core.planning.authorization import Permission
from ctxladder_core.planning.plan import Action
from ctxladder_core.planning.review import EXPLANATIONS
from ctxladder_core.usecases.inspect import Inspection

_VERBS = {Action.KEEP: "keeps", Action.COMPRESS: "cuts", Action.EXTERNALIZE: "moves out", Action.EVICT: "removes"}


def plan_result(inspection: Inspection, passed_over: int) -> str:
    """Empty, if there is no plan. `passed_over` counts the units that a mark in bulk could not go on."""
    review = inspection.review
    if review is None:
        return ""
    decisions = review.validated.decisions if review.validated else ()
    if refused := [decision for decision in decisions if decision.permission is Permission.REJECTED]:
        why = EXPLANATIONS[(*refused[0].reason_codes, "PLAN_REJECTED")[0]]
        return f"The plan is refused for {counted(len(refused), 'unit')}: {why}."
    if review.error:
        is_stale = review.error.code == "STALE_INVENTORY"
        return "The plan was written for another state of the session." if is_stale else review.error.message
    counts = Counter(decision.proposed_action for decision in decisions)
    deeds = [f"{verb} {counted(counts[action], 'unit')}" for action, verb in _VERBS.items() if counts[action]]
    spared = f" It spares {counted(passed_over, 'unit')} that would refuse the mark." if passed_over else ""
    return f"The plan {', '.join(deeds) or 'changes nothing'}{_effect(inspection)}.{spared}"


def _effect(inspection: Inspection) -> str:
    step = next((step for step in inspection.context.steps if step.rung == APPLY), None)
    if step is None:
        return "; it is checked against the inventory file, and not applied"
    saved = step.tokens_before - step.tokens_after
    saving = f" and saves ~{rounded(saved)}" if saved > 0 else ""
    return saving + ("; the ladder does the rest" if step.tokens_after > inspection.context.budget_tokens else "")
