"""All that the inspector asks of a session: its views, the matches of a search, and the files that the operator names.

It runs in a worker's thread, and answers in stages, the quickest first.
"""

import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain
from pathlib import Path

from msgspec import Struct, structs

from ctxladder_core.base.documents import Large
from ctxladder_core.base.errors import InputError, Refusal
from ctxladder_core.base.files import new_file
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.text import counted, pattern_of, rounded
from ctxladder_core.conversation.entry import Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.protocols.authorization import EXPLANATIONS, Permission
from ctxladder_core.protocols.inventory import Snapshot, contents_of
from ctxladder_core.protocols.plan import Action
from ctxladder_core.protocols.units import Seen, snapshot_for
from ctxladder_core.shrink.context import POLICIES, unit_entries
from ctxladder_core.shrink.ladder import APPLY
from ctxladder_core.store.texts import Store, StoredPast, stored_past_of
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.inspect import (
    Inspection,
    Survey,
    advise,
    inspect,
    rescue_options,
    survey_of,
)
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.prepare import judge_source
from ctxladder_core.usecases.protocol_files import read_plan_text, write_plan
from ctxladder_core.usecases.sessions import model_of, open_session
from ctxladder_core.usecases.targets import (
    default_target,
    is_first_move,
    offered_targets,
)
from ctxladder_core.usecases.texts import session_texts, stored_texts
from ctxladder_core.usecases.transcript import Transcript, carried_transcript, whole_transcript
from ctxladder_core.usecases.workbench_view import Marks, View, marks_of, plan_of

_BUDGETS = [
    step * scale for scale in (100, 1_000, 10_000, 100_000) for step in (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)
]


class _Derived(Struct):
    """What depends on the session alone, and so outlasts a change of options. Each part is made when first needed."""

    conversation: Conversation
    markable: set[int]
    transcript: Transcript | None = None
    snapshot: Snapshot | None = None


class Workbench:
    def __init__(self, location: Path, options: Options, machine: Machine, clock: Callable[[], datetime]) -> None:
        self._machine, self._clock = machine, clock
        self._session = open_session(location, machine, options.leaf)
        self._given = options
        self.targets: list[str] = []
        """Those to choose from, once there has been a first view."""
        self.remarks: dict[str, str] = {}
        """What to know of some of them before choosing."""
        self._turn = threading.Lock()
        self._seen: Seen = {}
        self._derived: _Derived | None = None
        self._contents = contents_of(options.inventory) if options.inventory else {}

    def survey(self, progress: Progress) -> Survey:
        """Read the session. This is quick enough to be drawn before any ladder has run."""
        return survey_of(judge_source(self._session.read(progress), self._given, self._clock(), self._machine))

    def first_view(self, progress: Progress, survey: Survey | None = None) -> View:
        """As the inspector first shows the session. `survey` is the one that the caller has asked for already."""
        source = (survey := survey or self.survey(progress)).source
        self._given = rescue_options(source, self._given)
        # The session's own agent may be out of quota now, and still be where it is to go on later.
        with SessionIndex(self._machine) as index:
            offered = offered_targets(source.status, index)
            own = source.status.session.runs_in
            self.remarks = {name: "has no session here yet" for name in offered if is_first_move(name, [own], index)}
            self.remarks |= {own: "is out of quota"} if source.status.quota.stops(None) else {}
        self.targets = list(dict.fromkeys([*offered, str(self._given.to), default_target(source.status.session)]))
        return self._view(survey, self._given, {}, progress)

    def views(
        self, options: Options, marks: Marks, progress: Progress, known: View | None
    ) -> Generator[View, None, None]:
        """The verdict, unless it is `known`; then the same with the other policy's result, and with the inventory."""
        with self._turn:
            progress(0)
            view = known or self._view(self.survey(no_progress), options, marks, progress)
            yield view
            other = self.with_other_policy(options).policy
            yield (view := structs.replace(view, alternative=view.inspection.under(other, progress)))
            yield structs.replace(view, snapshot=self._snapshot(view.inspection.conversation, progress))

    def with_next_target(self, options: Options) -> Options:
        return self.with_target(options, self.targets[(self.targets.index(str(options.to)) + 1) % len(self.targets)])

    def with_target(self, options: Options, to: str) -> Options:
        """A model that was named belongs to the agent that it was named for."""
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

    def _view(self, survey: Survey, options: Options, marks: Marks, progress: Progress) -> View:
        conversation = survey.source.conversation
        derived, snapshot = self._derive(conversation), None
        is_from_file = options.plan is not None
        if marks or is_from_file:
            snapshot = self._snapshot(conversation, progress)
            if not is_from_file:
                options = replace(options, plan=plan_of(marks, snapshot, progress))
        inspection = inspect(survey, options, snapshot, progress)
        progress(1)
        inspection.prepare()
        if derived.transcript is None:
            meter = inspection.source.calibration.meter
            derived.transcript = whole_transcript(conversation, meter, inspection.survey.token_map, progress)
        context, review = inspection.context, inspection.review
        decisions = review.validated.decisions if review and review.validated else ()
        return View(
            inspection,
            advise(inspection),
            plan_result(inspection, max(0, len(marks) - len(decisions))),
            survey.source.status.now,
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
            table = model_of(self._machine, conversation.provider, conversation.model).meter
            derived.snapshot = snapshot_for(conversation, table, self._given.inventory, progress, self._seen)
        return derived.snapshot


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


def save_marks(marks: Marks, view: View, name: str) -> int:
    """Save marks as a plan, and return how many decisions it has."""
    if view.snapshot is None:
        raise Refusal("NOT_READY", "The inventory is still being read; try again in a moment.")
    plan = plan_of(marks, view.snapshot, no_progress)
    write_plan(plan, _path(name, view))
    return len(plan.decisions)


def load_plan(view: View, name: str) -> bytes:
    return read_plan_text(_path(name, view))


def save_text(text: str, view: View, name: str) -> None:
    """It never takes the place of another file."""
    with new_file(_path(name, view)) as file:
        file.write(f"{text}\n".encode())


def _path(name: str, view: View) -> Path:
    if not name or not name.isprintable():
        raise InputError("BAD_OPTION", "Give the name of a file.")
    return view.inspection.source.machine.expand(name)


_BEFORE_CHARS, _AFTER_CHARS = 8, 120


class Hit(Large, frozen=True):
    excerpt: str
    entry: Entry | None = None
    stored: str = ""
    """All of the text, if it is no entry of the session but lies in the store."""


def hits_in(view: View, words: str, progress: Progress) -> Iterator[Hit]:
    transcript, machine = view.transcript, view.inspection.source.machine
    session, pattern = transcript.conversation, pattern_of(words)
    stored = stored_texts(session, stored_past_of(session, Store.on(machine)), set(), progress)
    for text, *_, describe in chain(session_texts(session, StoredPast(), list, progress), stored):
        if found := pattern.search(text):
            excerpt = " ".join(text[max(0, found.start() - _BEFORE_CHARS) : found.end() + _AFTER_CHARS].split())
            if (number := describe().entry) is None:
                yield Hit(excerpt, stored=text)
            elif entry := transcript.entry(number):
                yield Hit(excerpt, entry)
