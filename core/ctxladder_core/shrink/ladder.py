"""The ladder: a policy's rungs run in order, and give up only what the budget demands.

For every policy: the result fits; no call loses its result or the reverse; order is kept; a call that stays
keeps its input; a history that fits is left alone; and every change is reported as a change.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from ctxladder_core.base.progress import Progress
from ctxladder_core.conversation.calls import CallDecoder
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


class Means(Struct, frozen=True):
    """How a draft counts, reads and words."""

    meter: Meter
    read: Read
    wording: Wording
    decoder: CallDecoder
    translate: Callable[[Entry], Entry]
    """Gives an entry that stays as the target will get it."""
    cwd: str
    progress: Progress


class Draft:
    """The history while a ladder works on it. An index means the same place throughout."""

    def __init__(
        self, history: Sequence[Entry], budget: int, means: Means, aside: int = 0, pins: Collection[int] = ()
    ) -> None:
        """`history` is mended, and `pins` are the numbers of entries that must stay as they are."""
        self.source, self.budget = history, budget
        self._means, self._pins = means, pins
        self.meter, self.read, self.wording = means.meter, means.read, means.wording
        self.decoder, self.translate, self.cwd = means.decoder, means.translate, means.cwd
        self.entries: list[Entry | None] = list(history)
        self.costs = self.meter.costs(history)
        self.aside = aside
        """The tokens of what goes along with the history. They count against the budget, but no rung sees them."""
        self.total = sum(self.costs) + aside
        self.pinned = {index for index, entry in enumerate(history) if entry.number in pins} if pins else set()
        self.anchored = self.pinned | self._partners(self.pinned)
        """What cannot go: the pins, and the other half of any exchange that holds one."""
        self._changes: list[Change] = []

    def afresh(self, pins: Collection[int] = ()) -> "Draft":
        """A draft whose source is this one's history as it is now."""
        return Draft(self.history(), self.budget, self._means, self.aside, pins or self._pins)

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
        return self.exchange(indexes, {} if entry is None else {indexes[0]: entry}, fate, why)

    def exchange(self, indexes: Sequence[int], placed: Mapping[int, Entry], fate: Fate, why: str) -> Change:
        """Remove what is in these places, and fill some of them. The last entry placed stands for the change."""
        entries, costs = self.entries, self.costs
        before = tuple(filter(None, map(entries.__getitem__, indexes)))
        tokens_before, tokens_after, after = sum(map(costs.__getitem__, indexes)), 0, None
        for index in indexes:
            entries[index], costs[index] = None, 0
        for index, after in placed.items():
            entries[index], costs[index] = after, self.meter.cost(after)
            tokens_after += costs[index]
        self.total += tokens_after - tokens_before
        self._changes.append(Change(before, after, tokens_before, tokens_after, fate, why))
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
        self._means.progress(self.budget / max(self.total, self.budget))

    def history(self) -> tuple[Entry, ...]:
        return tuple(_results_first(filter(None, self.entries)))

    def _partners(self, indexes: set[int]) -> set[int]:
        ids = {self.source[index].call_id for index in indexes} - {""}
        places = enumerate(self.source) if ids else ()
        return {index for index, entry in places if entry.call_id in ids and entry.kind in (CALL, RESULT)}


def _results_first(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A marker in the place of one parallel call has to wait for the results of the others."""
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


class Rung(Struct, frozen=True):
    name: str
    purpose: str
    run: Callable[[Draft], object]


class Policy(Struct, frozen=True):
    rungs: Callable[[Draft], Iterator[Rung]]
    """Gives the rungs for a draft that is over budget, each once the one before has run, until it fits."""
    least: Callable[[Draft], Iterable[int]]
    """The places that it never gives up."""
    least_name: str
    hands_over: bool = False
    """Whether it translates calls and writes a hand-over note."""
