"""Asks the core about one session, again and again as the operator and the file change things.

It has no widget in it, and runs in a worker's thread. It answers in stages, the quickest first.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from ctxladder_core.agents.registry import SINKS
from ctxladder_core.base.progress import Progress
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.planning.authorization import ValidatedDecision
from ctxladder_core.planning.inventory import Snapshot, Unit
from ctxladder_core.planning.plan import PlanDecision
from ctxladder_core.planning.review import plan_of_marks
from ctxladder_core.planning.units import Seen, unit_entries, unit_number
from ctxladder_core.shrink.context import POLICIES
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.usecases.inspect import Inspection, inspect_session, rescue_options, snapshot_for
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.report import ContextInfo
from ctxladder_core.usecases.sessions import has_changed, open_session

Marks = Mapping[str, PlanDecision]


@dataclass(frozen=True, eq=False, repr=False)
class Units:
    snapshot: Snapshot
    read: Callable[[Unit], str]


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """All that the inspector draws."""

    inspection: Inspection
    now: datetime
    units: Units | None
    alternative: ContextInfo | None = None
    """What the other policy would do."""
    verdicts: Mapping[str, ValidatedDecision] = field(default_factory=dict)
    """The authorization of each unit that the plan or a mark decides on."""

    def is_outdated(self, now: datetime) -> bool:
        expires_at = self.inspection.expires_at
        return bool(expires_at and now >= expires_at) or has_changed(self.inspection.conversation)

    def fate(self, unit: Unit) -> str:
        if self.inspection.options.inventory:
            return ""
        return self.inspection.fates.get(unit_number(unit.id), Fate.STRIPPED)


def next_target(name: str | None) -> str:
    names = list(SINKS)
    return names[(names.index(str(name)) + 1) % len(names)]


def other_policy(policy: str) -> str:
    return next(name for name in POLICIES if name != policy)


class Workbench:
    def __init__(self, location: Path, options: Options, clock: Callable[[], datetime], progress: Progress) -> None:
        """Read the session, and inspect it as the inspector first shows it."""
        self._clock = clock
        self._session = open_session(location)
        self._turn = threading.Lock()
        self._seen: Seen = {}
        self._units: Units | None = None
        self._units_of: Conversation | None = None
        options = rescue_options(self._session.read(progress), options, clock())
        self.first_view = self._view(self._session.read(), options, {}, progress)

    def views(self, options: Options, marks: Marks, progress: Progress, known: View | None) -> Iterator[View]:
        """The verdict, unless it is `known`; then the same with the other policy's result, and with the units."""
        with self._turn:
            progress(0)
            view = known or self._view(self._session.read(), options, marks, progress)
            yield view
            conversation, options = view.inspection.conversation, view.inspection.options
            yield (view := replace(view, alternative=view.inspection.under(other_policy(options.policy), progress)))
            yield replace(view, units=self._current_units(conversation, options, progress))

    def _view(self, conversation: Conversation, options: Options, marks: Marks, progress: Progress) -> View:
        snapshot = None
        if marks or options.plan is not None:
            snapshot = self._current_units(conversation, options, progress).snapshot
            if marks:
                options = replace(options, plan=plan_of_marks(marks.values(), snapshot))
        now = self._clock()
        inspection = inspect_session(conversation, options, now, snapshot=snapshot, progress=progress)
        inspection.prepare()
        validated = inspection.review.validated if inspection.review else None
        decisions = validated.decisions if validated else ()
        verdicts = {decision.unit_id: decision for decision in decisions}
        return View(inspection, now, self._units, verdicts=verdicts)

    def _current_units(self, conversation: Conversation, options: Options, progress: Progress) -> Units:
        if self._units is None or self._units_of is not conversation:
            snapshot = snapshot_for(conversation, options, progress, self._seen)
            self._units, self._units_of = Units(snapshot, _reader(conversation, options)), conversation
        return self._units


def _reader(conversation: Conversation, options: Options) -> Callable[[Unit], str]:
    if options.inventory:
        contents = {unit.id: unit.content for unit in options.inventory.units}
        return lambda unit: contents[unit.id]
    entries = {entry.number: entry for entry in unit_entries(conversation)}
    return lambda unit: conversation.readable(entries[unit_number(unit.id)])
