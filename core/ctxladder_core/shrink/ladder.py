"""The ladder: runs a policy's rungs in order, each only until the history fits.

For every policy: the result fits; no call loses its result or the reverse; order is kept; a call that stays
keeps its input; a history that fits is left alone; and every change is reported as a change.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.entry import CALL, REPLY, RESULT, Entry
from ctxladder_core.models.meter import Meter
from ctxladder_core.shrink.stand_ins import Read, Wording

_CHANGES_PER_REPORT = 64


class Fate(StrEnum):
    """What becomes of an entry."""

    STAYS = "stays"
    CUT = "cut"
    CLEARED = "cleared"
    FOLDED = "folded"
    DROPPED = "dropped"
    MOVED = "moved"
    EVICTED = "evicted"
    STRIPPED = "stripped"


class Change(Struct, frozen=True, gc=False):
    """One change: these entries became that one, or went."""

    before: tuple[Entry, ...]
    after: Entry | None
    tokens_before: int
    tokens_after: int
    fate: Fate
    why: str


@dataclass(frozen=True, slots=True)
class Step:
    """What one rung did."""

    rung: str
    purpose: str
    tokens_before: int
    tokens_after: int
    changes: tuple[Change, ...] = field(repr=False)

    @property
    def touches(self) -> tuple[Change, ...]:
        """The released name of `changes`."""
        return self.changes


class Draft:
    """The history while a ladder works on it. An index means the same place throughout."""

    def __init__(
        self,
        history: Sequence[Entry],
        budget: int,
        meter: Meter,
        read: Read,
        wording: Wording,
        pins: Collection[int] = (),
        progress: Progress = no_progress,
    ) -> None:
        """`history` is mended, and `pins` are the numbers of entries that must stay as they are."""
        self.source = history
        self.entries: list[Entry | None] = list(history)
        self.costs = meter.costs(history)
        self.total = sum(self.costs)
        self.budget, self.meter, self.read, self.wording = budget, meter, read, wording
        self.pinned = {index for index, entry in enumerate(history) if entry.number in pins} if pins else set()
        self.anchored = self.pinned | self._partners(self.pinned)
        """What cannot go: the pins, and the other half of any exchange that holds one."""
        self._changes: list[Change] = []
        self._progress = progress

    @property
    def excess(self) -> int:
        return self.total - self.budget

    def shorten(self, index: int, entry: Entry, fate: Fate, why: str) -> bool:
        """Put `entry` in a place, unless it is pinned or would not get smaller."""
        if index in self.pinned or self.meter.cost(entry) >= self.costs[index]:
            return False
        self.replace((index,), entry, fate, why)
        return True

    def replace(self, indexes: Sequence[int], entry: Entry | None, fate: Fate, why: str) -> Change:
        """Remove what is in these places, and put `entry` in the first."""
        entries, costs = self.entries, self.costs
        before = tuple(filter(None, map(entries.__getitem__, indexes)))
        tokens_before = sum(map(costs.__getitem__, indexes))
        for index in indexes:
            entries[index], costs[index] = None, 0
        if entry is not None:
            entries[indexes[0]], costs[indexes[0]] = entry, self.meter.cost(entry)
        self.total += costs[indexes[0]] - tokens_before
        self._changes.append(Change(before, entry, tokens_before, costs[indexes[0]], fate, why))
        if not len(self._changes) % _CHANGES_PER_REPORT:
            self.report_progress()
        return self._changes[-1]

    def step(self, rung: "Rung") -> Step:
        """Run one rung, and report it."""
        before, self._changes = self.total, []
        self.report_progress()
        rung.run(self)
        return Step(rung.name, rung.purpose, before, self.total, tuple(self._changes))

    def report_progress(self) -> None:
        """Call this often in long work: a screen is slow to answer, and cannot cancel, in between."""
        self._progress(self.budget / max(self.total, self.budget))

    def history(self) -> tuple[Entry, ...]:
        return tuple(_results_first(filter(None, self.entries)))

    def _partners(self, indexes: set[int]) -> set[int]:
        ids = {self.source[index].call_id for index in indexes} - {""}
        places = enumerate(self.source) if ids else ()
        return {index for index, entry in places if entry.call_id in ids and entry.kind in (CALL, RESULT)}


def _results_first(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Our note in the place of one parallel call has to wait for the results of the others."""
    waiting = 0
    delayed: list[Entry] = []
    for entry in entries:
        if not waiting and (entry.kind is CALL or not entry.call_id):
            yield from delayed
            delayed.clear()
        waiting += (entry.kind is CALL) - (entry.kind is RESULT)
        if waiting and not entry.call_id and entry.kind is not REPLY:
            delayed.append(entry)
        else:
            yield entry
    yield from delayed


@dataclass(frozen=True, slots=True)
class Rung:
    name: str
    purpose: str
    run: Callable[[Draft], None]


Policy = Callable[[Draft], Sequence[Rung]]
"""Gives the rungs for a draft that is over budget. It may look the draft over first."""


def climb(draft: Draft, policy: Policy) -> list[Step]:
    """Run rungs until the draft fits, or there are no more."""
    steps = []
    draft.report_progress()
    rungs = policy(draft) if draft.excess > 0 else ()
    for rung in rungs:
        steps.append(draft.step(rung))
        if draft.excess <= 0:
            break
    return steps
