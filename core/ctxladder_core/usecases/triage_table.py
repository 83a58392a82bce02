"""The triage table, kept up to date; a preview of one row; and a search through all.

A row is read again when its session changes, or its time is up.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

from ctxladder_core.agents.source import SessionRef
from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.machine import Surroundings
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.records.session import OpenSession, without_tags
from ctxladder_core.status.breakdown import Point, timeline_of
from ctxladder_core.status.pressure import Growth
from ctxladder_core.usecases.search import Match, search_sessions
from ctxladder_core.usecases.sessions import open_session
from ctxladder_core.usecases.targets import calibration_of
from ctxladder_core.usecases.triage import (
    LATEST,
    Listed,
    Row,
    by_urgency,
    find_sessions,
    is_quick_to_read,
    last_active,
    read_row,
    row_of,
    summarise,
)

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


def preview_of(conversation: Conversation, growth: Growth | None, is_whole: bool) -> Preview:
    exchanges = tuple(islice(_exchanges(conversation), _MOST_EXCHANGES))
    timeline = timeline_of(conversation, calibration_of(conversation)) if is_whole else ()
    return Preview(exchanges, conversation.git_branch, growth, timeline, is_whole)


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

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._rows: dict[SessionRef, tuple[Listed, Row | None]] = {}
        self._failures: list[Row] = []
        self._followed: dict[SessionRef, OpenSession] = {}
        self._following = threading.Lock()
        self._large: dict[Path, SessionRef] = {}
        self._latest: dict[Path, SessionRef] = {}
        self.is_complete = False
        """Whether a scan has given every session a row."""

    def scan(self, now: datetime, progress: Progress = no_progress) -> Iterator[list[Row]]:
        """Yield the table in order, now and then while files are read, and at last complete."""
        found, self._failures = find_sessions()
        self._rows = {listed.ref: self._rows[listed.ref] for listed in found if listed.ref in self._rows}
        self._large = _by_location([listed for listed in found if listed.listing.size > _MOST_WHOLE_BYTES])
        latest = [listed for listed in found[:LATEST] if is_quick_to_read(listed, _MOST_WHOLE_BYTES)]
        self._latest = _by_location(latest)
        with self._following:
            self._followed = {ref: each for ref, each in self._followed.items() if ref in self._latest.values()}
        outdated = [listed for listed in found if self._is_outdated(listed, now)]
        surroundings, pause = Surroundings(), _FIRST_PAUSE_SECONDS
        due = time.monotonic() + pause
        for count, listed in enumerate(outdated, 1):
            progress(count / len(outdated))
            surroundings.run(self._read, listed, now, progress, whole=listed.ref in self._followed)
            if count == _FIRST_ROWS or time.monotonic() > due:
                yield self._table(now)
                due, pause = time.monotonic() + pause, 2 * pause
        self.is_complete = True
        yield self._table(now)
        provisional = [listed for listed in latest if (row := self._rows[listed.ref][1]) and row.provisional]
        for listed in provisional:
            self._read(listed, now, progress, whole=True)
        if provisional:
            yield self._table(now)

    def preview(self, row: Row, now: datetime, progress: Progress = no_progress) -> Preview:
        """More about one row. Another thread may be scanning. Raises InputError."""
        location = Path(row.session.path)
        summary = summarise(self._large[location]) if location in self._large else None
        if ref := self._latest.get(location):
            conversation = self._follow(ref, progress)
        else:
            conversation = summary or open_session(location).read(progress)
        growth = None if summary else row_of(conversation, now, self._threshold).growth
        return preview_of(conversation, growth, is_whole=summary is None)

    def _is_outdated(self, listed: Listed, now: datetime) -> bool:
        known, row = self._rows.get(listed.ref, (None, None))
        return known != listed or bool(row and (row.error or (row.expires_at and now >= row.expires_at)))

    def _read(self, listed: Listed, now: datetime, progress: Progress, whole: bool) -> None:
        read_whole = partial(self._follow, listed.ref, progress) if whole else None
        self._rows[listed.ref] = listed, read_row(listed, now, self._threshold, read_whole)

    def _follow(self, ref: SessionRef, progress: Progress) -> Conversation:
        with self._following:
            if ref not in self._followed:
                self._followed[ref] = open_session(ref.location)
            return self._followed[ref].read(progress)

    def _table(self, now: datetime) -> list[Row]:
        return by_urgency([row for _, row in self._rows.values() if row] + self._failures, now)


def _by_location(found: list[Listed]) -> dict[Path, SessionRef]:
    return {listed.ref.location.absolute(): listed.ref for listed in found}


_SESSIONS_AT_A_TIME = 25
_MATCHES_AT_A_TIME = 40
_MOST_HITS = 1_000


@dataclass(frozen=True, slots=True)
class RowMatch:
    row: Row
    match: Match


@dataclass(frozen=True, slots=True)
class Searched:
    hits: tuple[RowMatch, ...]
    sessions: int
    missed: int
    """How many of them could not be searched whole."""
    is_done: bool


def search_rows(rows: Sequence[Row], query: str, progress: Progress = no_progress) -> Iterator[Searched]:
    """All that has been found so far, again and again. The latest sessions come first."""
    latest_first = sorted(rows, key=last_active, reverse=True)
    hits: list[RowMatch] = []
    owners: dict[str, Row] = {}
    missed = 0

    def read(batch: Sequence[Row]) -> Iterator[Conversation]:
        nonlocal missed
        for row in batch:
            progress(0)
            try:
                conversation = open_session(Path(row.session.path)).read(progress)
            except CtxladderError:
                missed += 1
            else:
                owners[conversation.id] = row
                yield conversation

    for start in range(0, max(1, len(rows)), _SESSIONS_AT_A_TIME):
        end = min(len(rows), start + _SESSIONS_AT_A_TIME)
        found = search_sessions(read(latest_first[start:end]), query, _MATCHES_AT_A_TIME, progress=progress)
        hits += [RowMatch(owners[match.session_id], match) for match in found.matches if match.session_id in owners]
        missed += len(found.findings)
        is_done = end == len(rows) or len(hits) >= _MOST_HITS
        yield Searched(tuple(hits), end, missed, is_done)
        if is_done:
            return
