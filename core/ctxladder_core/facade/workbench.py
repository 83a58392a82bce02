"""One session, asked about again and again as the operator changes things."""

from ctxladder_core.conversation.entry import Act, Entry, Kind
from ctxladder_core.planning.inventory import Unit
from ctxladder_core.planning.plan import Action
from ctxladder_core.shrink.ladder import Change, Fate
from ctxladder_core.usecases.workbench.bench import Workbench
from ctxladder_core.usecases.workbench.finding import Hit, hits_in
from ctxladder_core.usecases.workbench.marks import Marks, toggled
from ctxladder_core.usecases.workbench.plan_result import plan_result
from ctxladder_core.usecases.workbench.saving import load_plan, save_marks, save_text
from ctxladder_core.usecases.workbench.transcript import Item, Passage, Transcript, Turn
from ctxladder_core.usecases.workbench.view import Absence, Jump, View

__all__ = [
    "Absence",
    "Act",
    "Action",
    "Change",
    "Entry",
    "Fate",
    "Hit",
    "Item",
    "Jump",
    "Kind",
    "Marks",
    "Passage",
    "Transcript",
    "Turn",
    "Unit",
    "View",
    "Workbench",
    "hits_in",
    "load_plan",
    "plan_result",
    "save_marks",
    "save_text",
    "toggled",
]
