"""The triage table, kept up to date, and the preview of one row.

A row is read again when its session changes, or its time is up.
"""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

from ctxladder_core.agents import agent_named
from ctxladder_core.agents.source import Listing
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.records.session import OpenSession, without_tags
from ctxladder_core.status.breakdown import Point, timeline_of
from ctxladder_core.status.facts import Row
from ctxladder_core.status.pressure import Growth, growth_of, tokens_per_turn
from ctxladder_core.usecases.session_index import SessionIndex
from ctxladder_core.usecases.sessions import calibration_of, open_session
from ctxladder_core.usecases.triage import LATEST, by_urgency, failed_agents, listed_row

_MOST_EXCHANGES = 12
_MOST_CHARS = 2_000


@dataclass(frozen=True, slots=True)
class Exchange:
    """A turn in short. Each text is on one line, and may be empty."""

    prompt: str
    reply: str
    """The last one of the turn."""
    calls: int


@dataclass(frozen=True, slots=True)
class Preview:
    exchanges: tuple[Exchange, ...]
    """The latest first."""
    git_branch: str
    growth: Growth | None
    timeline: tuple[Point, ...]
    is_whole: bool
    """If not, the session is very large, and only its end was read."""


def _exchanges(conversation: Conversation) -> Iterator[Exchange]:
    def text(entry: Entry | None, tidy: Callable[[str], str] = str) -> str:
        return clip(tidy(conversation.read(entry)), _MOST_CHARS) if entry else ""

    reply, calls = None, 0
    for entry in reversed(conversation.entries):
        if entry.kind is PROMPT:
            yield Exchange(text(entry, without_tags), text(reply), calls)
            reply, calls = None, 0
        elif entry.kind is REPLY:
            reply = reply or entry
        elif entry.kind is CALL:
            calls += 1
    if reply or calls:
        yield Exchange("", text(reply), calls)


_MOST_WHOLE_BYTES = 64 << 20
_FIRST_ROWS = 12
_FIRST_PAUSE_SECONDS = 1
"""Between two unfinished tables. It doubles each time, since ordering and drawing one holds up the reading."""


class TriageTable:
    """The latest sessions are followed: read whole once, and after that only as they grow."""

    def __init__(self, machine: Machine, threshold: float) -> None:
        self._machine, self._threshold = machine, threshold
        self._rows: dict[Path, tuple[Listing, Row | None]] = {}
        self._followed: dict[Path, OpenSession] = {}
        self._following = threading.Lock()
        self._latest: set[Path] = set()
        self.listed = 0
        """How many sessions the latest scan found."""
        self.is_complete = False
        """Whether a scan has given every session a row."""

    def scan(self, now: datetime, progress: Progress = no_progress) -> Iterator[list[Row]]:
        """Yield the table in order, now and then while files are read, and at last complete."""
        index, is_first = SessionIndex(self._machine), not self.is_complete
        try:
            yield from self._scan(index, now, progress)
        finally:
            if is_first:  # A running session changes every few seconds, and is not worth writing down each time.
                index.save()

    def preview(self, row: Row, progress: Progress = no_progress) -> Preview:
        """More about one row. Another thread may be scanning. Raises InputError."""
        location, machine = Path(row.session.path), self._machine
        listing, _ = self._rows.get(location, (None, None))
        is_large = listing and listing.size > _MOST_WHOLE_BYTES
        if summary := agent_named(row.session.provider, machine).summary(location) if is_large else None:
            return Preview(tuple(islice(_exchanges(summary), _MOST_EXCHANGES)), summary.git_branch, None, (), False)
        is_followed = location in self._latest
        whole = self._follow(location, progress) if is_followed else open_session(location, machine).read(progress)
        calibration, exchanges = calibration_of(whole, machine), tuple(islice(_exchanges(whole), _MOST_EXCHANGES))
        growth = growth_of(tokens_per_turn(whole, calibration.readings), row.pressure) if row.pressure else None
        return Preview(exchanges, whole.git_branch, growth, timeline_of(whole, calibration), is_whole=True)

    def _scan(self, index: SessionIndex, now: datetime, progress: Progress) -> Iterator[list[Row]]:
        def table() -> list[Row]:
            return by_urgency([*(row for _, row in self._rows.values() if row), *failed_agents(index)], now)

        def read(listing: Listing, is_whole: bool) -> None:
            whole = partial(index.whole_facts, read=partial(self._follow, listing.location, progress))
            row = listed_row(listing, whole if is_whole else index.quick_facts, index, now, self._threshold)
            self._rows[listing.location] = listing, row

        found = index.listings()
        self.listed = len(found)
        self._rows = {each.location: self._rows[each.location] for each in found if each.location in self._rows}
        outdated = [listing for listing in found if self._is_outdated(listing, now)]
        small = [listing for listing in found[:LATEST] if listing.size <= _MOST_WHOLE_BYTES]
        self._latest = {listing.location for listing in small if not index.is_fork(listing)}
        with self._following:
            self._followed = {place: each for place, each in self._followed.items() if place in self._latest}
        pause = _FIRST_PAUSE_SECONDS
        due = time.monotonic() + pause
        for count, listing in enumerate(outdated, 1):
            progress(count / len(outdated))
            read(listing, is_whole=listing.location in self._followed)
            if count == _FIRST_ROWS or time.monotonic() > due:
                yield table()
                due, pause = time.monotonic() + pause, 2 * pause
        self.is_complete = True
        yield table()
        latest = (self._rows[listing.location] for listing in small if listing.location in self._latest)
        if provisional := [listing for listing, row in latest if row and row.provisional]:
            for listing in provisional:
                read(listing, is_whole=True)
            yield table()

    def _is_outdated(self, listing: Listing, now: datetime) -> bool:
        known, row = self._rows.get(listing.location, (None, None))
        return known != listing or bool(row and (row.error or (row.expires_at and now >= row.expires_at)))

    def _follow(self, location: Path, progress: Progress) -> Conversation:
        with self._following:
            if location not in self._followed:
                self._followed[location] = open_session(location, self._machine)
            return self._followed[location].read(progress)
