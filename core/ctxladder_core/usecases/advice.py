"""What to do next, given a session's standing and the export that the operator's options would write.

The trouble that stops the session is named first. The urgency follows the next step, not any one verdict: a gate
that is not required is no comfort beside an export that is refused.
"""

from dataclasses import dataclass
from enum import StrEnum

from ctxladder_core.agents import agent_class
from ctxladder_core.base.text import counted, rounded
from ctxladder_core.conversation.findings import LongerBranch
from ctxladder_core.conversation.permissions import WIDER
from ctxladder_core.shrink.context import Outcome
from ctxladder_core.status.diagnosis import Cure
from ctxladder_core.status.standing import Standing, Verdict, WayOut
from ctxladder_core.usecases.inspect import Inspection, Report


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
    EXPORT = "export"
    CHOOSE_TARGET = "choose-target"
    CHOOSE_BRANCH = "choose-branch"
    RECONCILE = "reconcile"
    RAISE_BUDGET = "raise-budget"
    SHRINK_HERE = "shrink-here"
    AGREE = "agree"
    NAME_MODEL = "name-model"
    MEND_PLAN = "mend-plan"
    NO_WAY = "no-way"


@dataclass(frozen=True, slots=True)
class Advice:
    urgency: Urgency
    trouble: str
    """The session's standing in a few words; or, if that is fine, what stops the export."""
    outlook: str
    """One short sentence on where an export stands."""
    step: NextStep


def advise(inspection: Inspection) -> Advice:
    report, standing = inspection.report, inspection.survey.row.standing
    export, context, trouble = report.export, report.context, standing.headline
    if not export.allowed:
        return _obstacle(report, "" if standing.verdict is Verdict.FINE else trouble)
    target = agent_class(context.target).title
    sizes = " → ".join(dict.fromkeys(f"~{rounded(size)}" for size in (context.tokens_before, context.tokens_after)))
    history = f"history {sizes} tokens"
    at_home = context.target == report.session.provider
    if not standing.way_out:
        return _calm(standing, inspection.conversation.longer_branch, f"For {target}: {history}.")
    if any(finding.code == "QUOTA_OUT" for finding in report.findings):
        return Advice(Urgency.MEND, trouble, f"{target} has no quota for a new session.", NextStep.CHOOSE_TARGET)
    if at_home and standing.way_out is WayOut.OTHER_AGENT and not (report.gate.compact_required or report.diagnosis):
        return Advice(Urgency.MOVE, trouble, "Another agent could take over.", NextStep.CHOOSE_TARGET)
    if at_home and report.diagnosis and report.diagnosis.cure is Cure.NO:
        return Advice(Urgency.MEND, trouble, "Log in again, or move to another agent.", NextStep.CHOOSE_TARGET)
    move = f"start afresh in {target}" if at_home else f"move to {target}"
    if report.diagnosis:
        move = f"{'cure' if report.diagnosis.cure is not Cure.PERHAPS else 'try'} it in {target}"
    return Advice(Urgency.MOVE, trouble, f"Ready to {move}: {history}.", NextStep.EXPORT)


def _calm(standing: Standing, branch: LongerBranch | None, offer: str) -> Advice:
    """No export would end a trouble."""
    if branch and standing.verdict is Verdict.SHORT_BRANCH:
        outlook = f"Another branch, with {counted(branch.turns, 'turn')}, is left out."
        return Advice(Urgency.MEND, standing.headline, outlook, NextStep.CHOOSE_BRANCH)
    if standing.alarm:
        return Advice(Urgency.WAIT, standing.headline, standing.advice, NextStep.WATCH)
    return Advice(Urgency.NONE, standing.headline, f"{standing.advice or 'No need to move.'} {offer}", NextStep.NOTHING)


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
        sizes = f"~{rounded(context.tokens_after)} left, for a budget of {rounded(context.budget_tokens)}"
        outlook, step = f"It does not fit: {sizes}.", NextStep.RAISE_BUDGET
    elif any(stage.passed is False for stage in report.plan_stages):
        outlook, step = "The plan is refused.", NextStep.MEND_PLAN
    elif context.kind in (Outcome.REQUIRES_COMPACTION, Outcome.REQUIRES_PORTABLE_HANDOFF):
        why = "Over budget" if context.kind is Outcome.REQUIRES_COMPACTION else "Encrypted"
        outlook, step = f"{why}, so its own model would have to summarise.", NextStep.SHRINK_HERE
    else:
        outlook, step = export.reason, NextStep.CHOOSE_TARGET if export.code == "BAD_OPTION" else NextStep.NO_WAY
    return Advice(Urgency.MEND, trouble or "Cannot be exported yet", outlook, step)
