"""A report, and the entries behind it."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.entry import CALL, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.planning.review import PlanReview
from ctxladder_core.planning.units import counterparts
from ctxladder_core.shrink.context import Choices, ContextPlan
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.shrink.stand_ins import all_originals, reference_to, with_reference
from ctxladder_core.status.breakdown import TokenMap
from ctxladder_core.store.heritage import Heritage
from ctxladder_core.usecases.masking.exporting import Masking
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.report import (
    ContextInfo,
    Report,
)
from ctxladder_core.usecases.shrinking import Shrinking

_MOST_HASHED = 4_000_000
"""A preview fills in a reference only if that takes reading no more characters than this."""


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """A report, with what a screen or an export needs in order to show or write the entries behind it."""

    report: Report
    conversation: Conversation
    options: Options
    context: ContextPlan
    review: PlanReview | None
    choices: Choices | None
    expires_at: datetime | None
    """When time alone will change the report."""
    token_map: TokenMap
    """The entries behind the report's breakdown."""
    masking: Masking
    _shrinking: Shrinking

    @property
    def heritage(self) -> Heritage:
        """What the store held for the session when it was inspected."""
        return self._shrinking.heritage

    @property
    def as_read(self) -> Conversation:
        """The source with nothing restored and nothing masked."""
        return self._shrinking.conversation

    def body(self, entry: Entry) -> str:
        """An entry's text as the new session would have it."""
        text = self.conversation.readable(entry)
        if not entry.stands_for:
            return text
        small = sum(original.chars for original in entry.stands_for) <= _MOST_HASHED
        return with_reference(text, reference_to(entry.stands_for, self.masking.exact) if small else "<at export>")

    def label(self, entry: Entry) -> str:
        """A few words for an entry. A result goes by its call."""
        return self._calls.get(entry.call_id, entry).label

    def under(self, policy: str, progress: Progress = no_progress) -> ContextInfo:
        """What another policy would do, with all else the same."""
        context = self._shrinking.run(replace(self.options, policy=policy), progress).plan
        return ContextInfo.of(context, self.conversation, policy, progress)

    def prepare(self) -> None:
        """Work out now what `label` and `fates` need, so that a screen never waits for it."""
        _ = self._calls, self.fates

    @cached_property
    def _calls(self) -> dict[str, Entry]:
        return {entry.call_id: entry for entry in self.context.unshrunk if entry.kind is CALL}

    @cached_property
    def fates(self) -> dict[int, Fate]:
        """What becomes of each entry of the unshrunk history, in one word, by its number."""
        fates = {entry.number: Fate.CUT if entry.stands_for else Fate.STAYS for entry in self.context.unshrunk}
        for step in self.context.steps[1:]:
            for change in step.changes:
                fates |= {entry.number: change.fate for entry in all_originals(change.before)}
        twins = counterparts(self.conversation, self.context.target)
        return fates | {number: fates[twin] for number, twin in twins.items() if twin in fates}
