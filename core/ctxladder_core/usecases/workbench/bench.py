"""Makes the inspector's views. It runs in a worker's thread, and answers in stages, the quickest first."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from ctxladder_core.base.progress import Progress
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.planning.inventory import Snapshot
from ctxladder_core.planning.units import Seen, unit_entries
from ctxladder_core.shrink.context import POLICIES
from ctxladder_core.usecases.advice import advise
from ctxladder_core.usecases.availability import offered_targets
from ctxladder_core.usecases.choose_target import calibration_of, default_agent
from ctxladder_core.usecases.inspect import inspect_session, rescue_options, snapshot_for
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.sessions import open_session
from ctxladder_core.usecases.workbench.marks import Marks, marks_of, plan_of
from ctxladder_core.usecases.workbench.plan_result import plan_result
from ctxladder_core.usecases.workbench.transcript import Transcript, carried_transcript, whole_transcript
from ctxladder_core.usecases.workbench.view import View

_BUDGETS = [
    step * scale for scale in (100, 1_000, 10_000, 100_000) for step in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
]


@dataclass
class _Derived:
    """What depends on the session alone, and so outlasts a change of options. Each part is made when first needed."""

    conversation: Conversation
    markable: set[int]
    transcript: Transcript | None = None
    snapshot: Snapshot | None = None


class Workbench:
    def __init__(self, location: Path, options: Options, clock: Callable[[], datetime]) -> None:
        self._clock = clock
        self._session = open_session(location, options.leaf)
        self._given = options
        self._targets: list[str] = []
        self._turn = threading.Lock()
        self._seen: Seen = {}
        self._derived: _Derived | None = None
        self._contents = {str(unit.id): unit.content for unit in options.inventory.units} if options.inventory else {}

    def first_view(self, progress: Progress) -> View:
        """Read the session, and inspect it as the inspector first shows it."""
        conversation, now = self._session.read(progress), self._clock()
        self._given = rescue_options(conversation, self._given, now)
        # The session's own agent may be out of quota now, and still be where it is to go on later.
        self._targets = [*offered_targets(conversation, now), str(self._given.to), default_agent(conversation)]
        return self._view(self._given, {}, progress)

    def views(self, options: Options, marks: Marks, progress: Progress, known: View | None) -> Iterator[View]:
        """The verdict, unless it is `known`; then the same with the other policy's result, and with the inventory."""
        with self._turn:
            progress(0)
            view = known or self._view(options, marks, progress)
            yield view
            other = self.with_other_policy(options).policy
            yield (view := replace(view, alternative=view.inspection.under(other, progress)))
            yield replace(view, snapshot=self._snapshot(view.inspection.conversation, progress))

    def with_next_target(self, options: Options) -> Options:
        names = list(dict.fromkeys(self._targets))
        to = names[(names.index(str(options.to)) + 1) % len(names)]
        # A model that was named belongs to the agent that it was named for.
        return replace(options, to=to, model=self._given.model if to == self._given.to else None)

    @staticmethod
    def with_other_policy(options: Options) -> Options:
        return replace(options, policy=next(name for name in POLICIES if name != options.policy))

    @staticmethod
    def with_next_budget(options: Options, view: View, direction: int) -> Options:
        """The next round figure above the budget, or below it."""
        budget = options.budget or view.report.context.budget_tokens
        steps = [step for step in _BUDGETS if (step - budget) * direction > 0]
        return replace(options, budget=min(steps, key=lambda step: abs(step - budget), default=budget))

    def _view(self, options: Options, marks: Marks, progress: Progress) -> View:
        conversation = self._session.read()
        derived, snapshot = self._derive(conversation), None
        is_from_file = options.plan is not None
        if marks or is_from_file:
            snapshot = self._snapshot(conversation, progress)
            if not is_from_file:
                options = replace(options, plan=plan_of(marks, snapshot, progress))
        now = self._clock()
        inspection = inspect_session(conversation, options, now, snapshot=snapshot, progress=progress)
        progress(1)
        inspection.prepare()
        if derived.transcript is None:
            meter = calibration_of(conversation).meter
            derived.transcript = whole_transcript(conversation, meter, inspection.token_map, progress)
        context, review = inspection.context, inspection.review
        decisions = review.validated.decisions if review and review.validated else ()
        return View(
            inspection,
            advise(inspection.report),
            plan_result(inspection, max(0, len(marks) - len(decisions))),
            now,
            derived.transcript,
            carried_transcript(derived.transcript, context.history, context.target.meter, inspection.body, progress),
            marks_of(review) if is_from_file else marks,
            {decision.unit_id: decision for decision in decisions},
            derived.markable,
            self._contents,
            derived.snapshot,
        )

    def _derive(self, conversation: Conversation) -> _Derived:
        if self._derived is None or self._derived.conversation is not conversation:
            markable = {entry.number for entry in unit_entries(conversation) if entry.number > 0}
            self._derived = _Derived(conversation, markable)
        return self._derived

    def _snapshot(self, conversation: Conversation, progress: Progress) -> Snapshot:
        derived = self._derive(conversation)
        if derived.snapshot is None:
            derived.snapshot = snapshot_for(conversation, self._given, progress, self._seen)
        return derived.snapshot
