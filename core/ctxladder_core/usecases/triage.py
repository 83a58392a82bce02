"""How the sessions on this machine stand, thread by thread, the most urgent first.

The table on screen is kept up to date: a row is read again when its session changes, or its time is up.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ctxladder_core.agents import sources_on
from ctxladder_core.agents.agent import Listing
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.text import clip, did_you_mean, searchable
from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.protocols.gate import Precision
from ctxladder_core.records.session import OpenSession, without_tags
from ctxladder_core.status.breakdown import Point, timeline_of
from ctxladder_core.status.facts import Facts, Row, SessionInfo, Status, facts_of
from ctxladder_core.status.pressure import Growth, growth_of, tokens_per_turn
from ctxladder_core.status.standing import FULL_SHARE
from ctxladder_core.status.threads import RECENT, last_active, threads_of
from ctxladder_core.usecases.accounts import accounts_of, agent_for
from ctxladder_core.usecases.finding import SessionIndex, set_aside_on
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.project import Project, locate
from ctxladder_core.usecases.sessions import calibration_of, open_session, read_session, status_of

LATEST = 24
"""This many of the latest sessions are worth reading whole."""
_LISTED_WHOLE_BYTES = 32 << 20


def list_sessions(
    now: datetime | None = None,
    threshold: float = FULL_SHARE,
    *,
    machine: Machine | None = None,
    progress: Progress = no_progress,
) -> list[Row]:
    """The triage table, with every session of each thread. The latest are read whole, as far as that is quick."""
    now, room, listed = now or datetime.now(UTC), _LISTED_WHOLE_BYTES, []
    with SessionIndex(machine or Machine.current()) as index:
        for place, listing in enumerate(reporting(index.listings(), progress, 16)):
            is_whole = place < LATEST and listing.size <= room and not index.is_fork(listing)
            room -= listing.size if is_whole else 0
            listed.append(_listed(listing, index.whole_facts if is_whole else index.quick_facts, index, now, threshold))
    return by_urgency(listed, index, now)


def session_status(name: str, machine: Machine, now: datetime, threshold: float) -> Row:
    """The row of the session that `name` means, which is read whole."""
    with SessionIndex(machine) as index:
        conversation = read_session(locate(name, index), machine=index.machine)
        facts = facts_of(conversation, calibration_of(conversation, index.machine))
        return index.row_of(status_of(facts, index.machine, now, threshold))


class _Listed(NamedTuple):
    """A subagent's session has neither, nor has an empty one. One that cannot be read has only its row."""

    status: Status | None = None
    row: Row | None = None
    """As if it were alone in its thread."""


def _listed(
    listing: Listing, read: Callable[[Listing], Facts | None], index: SessionIndex, now: datetime, threshold: float
) -> _Listed:
    try:
        facts = read(listing)
    except (CtxladderError, OSError) as error:
        return _Listed(row=_unreadable(listing, error))
    if not facts or facts.session.subagent:
        return _Listed()
    return _Listed(status := status_of(facts, index.machine, now, threshold), status.row())


def _unreadable(listing: Listing, error: CtxladderError | OSError) -> Row:
    message = error.message if isinstance(error, CtxladderError) else f"{listing.location}: {error.strerror}"
    return Row(SessionInfo(listing.id, listing.agent, str(listing.location)), error=message)


def listed_agent(name: str, machine: Machine) -> str:
    """The agent or account that a name means. One that keeps no sessions here is refused."""
    known = accounts_of([agent.name for agent in sources_on(machine) if agent.folders()], machine)
    if (meant := Options(to=name).to) not in known:
        raise InputError("BAD_OPTION", f"the provider must be one of {', '.join(known)}{did_you_mean(name, known)}")
    return str(meant)


def latest_quotas(rows: Iterable[Row]) -> list[Row]:
    """For each account, the row with the latest news of its quota, which all of its sessions share."""
    latest: dict[str, Row] = {}
    for row in sorted(rows, key=quota_known_at):
        agent, quota = row.session.runs_in, row.quota
        known = latest[agent].quota if agent in latest else None
        is_answered = row.pressure and row.pressure.tokens_precision is Precision.EXACT
        if quota and (quota.windows or quota.exhausted):
            latest[agent] = row
        elif is_answered and known and known.stops(row.session.model) and (known.needs_payment or known.reset_assumed):
            del latest[agent]  # Only a reply shows that such a limit has ended.
    return [latest[agent] for agent in sorted(latest)]


def quota_known_at(row: Row) -> datetime:
    return (row.quota and not row.quota.exhausted and row.quota.windows_observed_at) or last_active(row.session)


def by_urgency(listed: Sequence[_Listed], index: SessionIndex, now: datetime) -> list[Row]:
    """The rows thread by thread, each export under its source. A thread is as urgent as its most urgent head."""
    lineages = [lineage for status, _ in listed if status and (lineage := status.facts.trace.lineage)]
    linked = {name for each in lineages for name in (each.source_id, each.thread_id)}
    members, threads = [], [[_unreadable(listing, error)] for listing, error in index.failures]
    for status, row in listed:
        if status and (status.facts.trace.lineage or status.session.id in linked):
            members.append(status)
        elif row:
            threads.append([row])
    for thread in threads_of(members, set_aside_on(index.machine)):
        threads.append([member.row(thread.place_of(member)) for member in thread.members])
    threads.sort(key=lambda rows: (min(_urgency(row, now) for row in rows), rows[0].session.id))
    return [row for rows in threads for row in rows]


def unfolded(rows: Sequence[Row], passes: Callable[[Row], bool], is_open: Callable[[str], bool]) -> list[Row]:
    """Of each thread in which a session passes: its heads; and if it is open, then its other sessions, latest first."""
    shown = []
    for thread_id, group in groupby(rows, lambda row: row.thread.id):
        if any(map(passes, members := list(group))):
            others = [row for row in reversed(members) if not row.thread.head and is_open(thread_id)]
            shown += [*(row for row in members if row.thread.head), *others]
    return shown


def _urgency(row: Row, now: datetime) -> tuple[int, float, timedelta]:
    """Recent trouble, then recent calm, then old trouble, then the rest. Smaller is more urgent."""
    age, standing = now - last_active(row.session), row.standing
    if not (row.pressure and row.quota) or not row.thread.head:
        return 3, 0, age
    if age < RECENT or row.quota.resets_at:
        return 0, -2 * standing.alarm - row.pressure.utilization_ratio, age
    return 1 if standing.is_trouble else 2, 0, age


def matches(row: Row, text: str = "", provider: str | None = None, project: Project | None = None) -> bool:
    """Whether a row passes the filters."""
    session = row.session
    if (provider and provider not in (session.provider, session.runs_in)) or (
        project and not project.holds_or_encloses(session.cwd)
    ):
        return False
    words = f"{session.title} {session.cwd} {session.id} {session.runs_in} {session.model or ''} {row.verdict}"
    return all(word in searchable(words) for word in searchable(text).split())


_MOST_EXCHANGES = 12
_MOST_CHARS = 2_000


class Exchange(Struct, frozen=True):
    """A turn in short. Each text is on one line, and may be empty."""

    prompt: str
    reply: str
    """The last one of the turn."""
    calls: int


class Preview(Struct, frozen=True):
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
        self._rows: dict[Path, tuple[Listing, _Listed]] = {}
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
        if summary := agent_for(row.session.runs_in, machine).summary(location) if is_large else None:
            return Preview(tuple(islice(_exchanges(summary), _MOST_EXCHANGES)), summary.git_branch, None, (), False)
        is_followed = location in self._latest
        whole = self._follow(location, progress) if is_followed else open_session(location, machine).read(progress)
        calibration, exchanges = calibration_of(whole, machine), tuple(islice(_exchanges(whole), _MOST_EXCHANGES))
        growth = growth_of(tokens_per_turn(whole, calibration.readings), row.pressure) if row.pressure else None
        return Preview(exchanges, whole.git_branch, growth, timeline_of(whole, calibration), is_whole=True)

    def _scan(self, index: SessionIndex, now: datetime, progress: Progress) -> Iterator[list[Row]]:
        def table() -> list[Row]:
            return by_urgency([listed for _, listed in self._rows.values()], index, now)

        def read(listing: Listing, is_whole: bool) -> None:
            whole = partial(index.whole_facts, read=partial(self._follow, listing.location, progress))
            listed = _listed(listing, whole if is_whole else index.quick_facts, index, now, self._threshold)
            self._rows[listing.location] = listing, listed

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
        if provisional := [listing for listing, (_, row) in latest if row and row.provisional]:
            for listing in provisional:
                read(listing, is_whole=True)
            yield table()

    def _is_outdated(self, listing: Listing, now: datetime) -> bool:
        known, (_, row) = self._rows.get(listing.location, (None, _Listed()))
        return known != listing or bool(row and (row.error or (row.expires_at and now >= row.expires_at)))

    def _follow(self, location: Path, progress: Progress) -> Conversation:
        with self._following:
            if location not in self._followed:
                self._followed[location] = open_session(location, self._machine)
            return self._followed[location].read(progress)
