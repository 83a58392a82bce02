"""One session, asked about again and again as the operator changes things."""

from ctxladder_core.conversation.entry import Entry
from ctxladder_core.planning.review import EXPLANATIONS, mark, plan_of_marks
from ctxladder_core.shrink.ladder import Change
from ctxladder_core.usecases.workbench import Marks, Units, View, Workbench, next_target, other_policy

__all__ = [
    "EXPLANATIONS",
    "Change",
    "Entry",
    "Marks",
    "Units",
    "View",
    "Workbench",
    "mark",
    "next_target",
    "other_policy",
    "plan_of_marks",
]
