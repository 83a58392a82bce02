"""How the sessions on this machine stand, most urgent first, and which agents could take one over.

The table on screen is kept up to date: a row is read again when its session changes, or its time is up.
"""

import shlex
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents import TARGETS, agent_class, agent_meant, agent_named, sources_on
from ctxladder_core.agents.agent import Agent, Listing
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.text import clip, did_you_mean, searchable
from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.protocols.gate import Precision
from ctxladder_core.records.session import OpenSession, without_tags
from ctxladder_core.status.breakdown import Point, timeline_of
from ctxladder_core.status.facts import Facts, Quota, Row, SessionInfo, Status, facts_of
from ctxladder_core.status.pressure import Growth, growth_of, tokens_per_turn
from ctxladder_core.status.standing import FULL_SHARE, Standing, WayOut
from ctxladder_core.usecases.finding import Project, SessionIndex, last_active, locate, successor_among
from ctxladder_core.usecases.options import LAST
from ctxladder_core.usecases.sessions import calibration_of, open_session, read_session, status_of

_RECENT = timedelta(days=3)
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
    """The triage table. The latest sessions are read whole, as far as that is quick."""
    now, room, rows = now or datetime.now(UTC), _LISTED_WHOLE_BYTES, []
    with SessionIndex(machine or Machine.current()) as index:
        for place, listing in enumerate(reporting(index.listings(), progress, 16)):
            is_whole = place < LATEST and listing.size <= room and not index.is_fork(listing)
            room -= listing.size if is_whole else 0
            rows.append(
                listed_row(listing, index.whole_facts if is_whole else index.quick_facts, index, now, threshold)
            )
    return by_urgency([*failed_agents(index), *filter(None, rows)], now)


def session_status(name: str, machine: Machine, now: datetime, threshold: float) -> tuple[Row, str]:
    """The row of the session that `name` means, which is read whole; and the export to run now, if there is one."""
    with SessionIndex(machine) as index:
        conversation = read_session(locate(name, index), machine=index.machine)
        facts = facts_of(conversation, calibration_of(conversation, index.machine))
        status = status_of(facts, index.machine, now, threshold)
        row, name = status.row(index.successor_of(facts.session)), conversation.id if name == LAST else name
        return row, export_command(name, row.standing, status, index) if row.standing.wants_export else ""


def listed_row(
    listing: Listing, read: Callable[[Listing], Facts | None], index: SessionIndex, now: datetime, threshold: float
) -> Row | None:
    """A subagent's session has none, and neither has an empty one."""
    try:
        facts = read(listing)
    except (CtxladderError, OSError) as error:
        return _unreadable(listing, error)
    return status_of(facts, index.machine, now, threshold).row() if facts and not facts.session.subagent else None


def failed_agents(index: SessionIndex) -> list[Row]:
    """A row for each agent that could not list its own."""
    return [_unreadable(listing, error) for listing, error in index.failures]


def _unreadable(listing: Listing, error: CtxladderError | OSError) -> Row:
    message = error.message if isinstance(error, CtxladderError) else f"{listing.location}: {error.strerror}"
    return Row(SessionInfo(listing.id, listing.agent, str(listing.location)), error=message)


def listed_agent(name: str, machine: Machine) -> str:
    """The agent that a name means. One that keeps no sessions here is refused."""
    known = [agent.name for agent in sources_on(machine) if agent.folders()]
    if agent_meant(name) not in known:
        raise InputError("BAD_OPTION", f"the provider must be one of {', '.join(known)}{did_you_mean(name, known)}")
    return agent_meant(name)


def latest_quotas(rows: Iterable[Row]) -> list[Row]:
    """For each agent, the row with the latest news of its quota, which all of its sessions share."""
    latest: dict[str, Row] = {}
    for row in sorted(rows, key=quota_known_at):
        agent, quota = row.session.provider, row.quota
        known = latest[agent].quota if agent in latest else None
        is_answered = row.pressure and row.pressure.tokens_precision is Precision.EXACT
        if quota and (quota.windows or quota.exhausted):
            latest[agent] = row
        elif is_answered and known and known.stops(row.session.model) and (known.needs_payment or known.reset_assumed):
            del latest[agent]  # Only a reply shows that such a limit has ended.
    return [latest[agent] for agent in sorted(latest)]


def quota_known_at(row: Row) -> datetime:
    return (row.quota and not row.quota.exhausted and row.quota.windows_observed_at) or last_active(row.session)


def by_urgency(rows: Iterable[Row], now: datetime) -> list[Row]:
    """Order the rows, with each export under its source. A family is as urgent as its most urgent live member."""
    by_age = sorted(rows, key=lambda row: (last_active(row.session), row.session.id))
    ids = {row.session.id for row in by_age}
    exports: dict[str, list[Row]] = {}
    roots: list[Row] = []
    for row in by_age:
        source = row.session.exported_from
        (exports.setdefault(source, []) if source and source in ids else roots).append(row)
    families = [list(_family(root, exports)) for root in roots]
    families += [[row] for stray in exports.values() for row in stray]  # Only forged lineages form a cycle.
    families.sort(key=lambda family: min(_urgency(row, now) for row in family))
    return [row for family in families for row in family]


def _family(root: Row, exports: dict[str, list[Row]]) -> Iterator[Row]:
    pending = [root]
    while pending:
        row = pending.pop()
        made = exports.pop(row.session.id, [])
        successor = made and successor_among(row.session, [each.session for each in made])
        yield replace(row, successor=successor) if successor else row
        pending += reversed(made)


def _urgency(row: Row, now: datetime) -> tuple[int, float, timedelta]:
    """Recent trouble, then recent calm, then old trouble, then the rest. Smaller is more urgent."""
    age, standing = now - last_active(row.session), row.standing
    if not (row.pressure and row.quota) or row.successor:
        return 3, 0, age
    if age < _RECENT or row.quota.resets_at:
        return 0, -2 * standing.alarm - row.pressure.utilization_ratio, age
    return 1 if standing.is_trouble else 2, 0, age


def matches(row: Row, text: str = "", provider: str | None = None, project: Project | None = None) -> bool:
    """Whether a row passes the filters."""
    session = row.session
    if (provider and session.provider != provider) or (project and not project.holds_or_encloses(session.cwd)):
        return False
    words = f"{session.title} {session.cwd} {session.id} {session.provider} {session.model or ''} {row.verdict}"
    return all(word in searchable(words) for word in searchable(text).split())


_LATEST_SESSIONS = 5


def offered_targets(source: Status, index: SessionIndex) -> list[str]:
    """The targets that are installed and not known to be out of quota; and at least one besides the source's agent."""
    targets = [agent for name in TARGETS if not (agent := agent_named(name, index.machine)).variant_of]
    programs = [agent for agent in targets if agent.program]
    # Where none is found, the session was brought from elsewhere, and we know nothing of where it goes next.
    installed = list(filter(_is_installed, programs)) or programs
    usable = [agent.name for agent in targets if agent in installed or not agent.program]
    offered = [name for name in usable if not known_quota(name, source, index).stops(None)]
    return offered if set(offered) - {source.facts.session.provider} else [agent.name for agent in targets]


def other_agent(source: Status, index: SessionIndex) -> str:
    """Where the work goes if it cannot stay with its agent."""
    return ways_out(source, source.facts.session.provider, index)[0]


def ways_out(source: Status, away_from: str, index: SessionIndex) -> list[str]:
    """The offered targets that are worth suggesting. A document always is."""
    return [
        name for name in offered_targets(source, index) if name != away_from and not _has_lapsed(name, source, index)
    ]


def _has_lapsed(agent: str, source: Status, index: SessionIndex) -> bool:
    if not (longest := agent_class(agent).lapses_after):
        return False
    latest = (facts for _, facts in index.readable(index.listings([agent])[:_LATEST_SESSIONS]))
    return not any(facts.latest_usage and source.now - last_active(facts.session) <= longest for facts in latest)


def export_command(name: str, standing: Standing, source: Status, index: SessionIndex) -> str:
    """The way out of a standing, for the session that `name` means."""
    away = ["--to", other_agent(source, index)] if standing.way_out is WayOut.OTHER_AGENT else []
    return shlex.join(["ctxladder", "export", name, *away])


def known_quota(agent: str, source: Status, index: SessionIndex) -> Quota:
    """What this session says of an agent's quota, or else the latest of that agent's that got an answer."""
    if agent == source.facts.session.provider and source.quota.exhausted:
        return source.quota
    for _, other in index.readable(index.listings([agent])[:_LATEST_SESSIONS]):
        if other.limit or other.latest_usage:
            return replace(status_of(other, index.machine, source.now, FULL_SHARE).quota, line=None)
    return Quota(exhausted=False)


def _is_installed(agent: Agent[Any]) -> bool:
    return bool(agent.machine.program(agent.program or "")) or any(folder.is_dir() for folder in agent.folders())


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
