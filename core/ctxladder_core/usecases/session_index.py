"""The sessions on this machine, and the facts of each. This is the one scan behind every list and every search.

What was read of a session is kept in the cache folder until the session changes. That only saves time: each answer
is what reading the session again would give, so the file may be deleted, and one that is damaged, or was written by
other code or in another time zone, is ignored. It holds titles, so it is private.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_digest

from ctxladder_core.agents import SOURCES, agent_named, sources_on
from ctxladder_core.agents.agent import Listing
from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.files import make_folders, new_file, reporting_writes
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.records.ends import Glance
from ctxladder_core.records.files import file_version
from ctxladder_core.status.facts import Facts, SessionInfo, facts_of
from ctxladder_core.usecases.sessions import calibration_of, read_session

_CLOCK_SLACK = 24 * 3600
"""Seconds by which a file's time may lag behind its records'."""


class _Read(msgspec.Struct, frozen=True, array_like=True):
    facts: Facts | None
    """None for a file that holds only bookkeeping, which agents leave behind."""


class _Known(msgspec.Struct, array_like=True):
    """What has been read of one state of a session."""

    stamp: tuple[bytes, int, int, int, str]
    other_files: dict[str, tuple[int, ...]]
    """With the version of each."""
    is_fork: bool
    glance: Glance | None = None
    quick: _Read | None = None
    whole: _Read | None = None


_decode_known = msgspec.msgpack.Decoder(_Known).decode


class SessionIndex:
    """One look at the machine. As a context manager, it keeps what it has learned for the next."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine.for_one_pass()
        self.failures: list[tuple[Listing, CtxladderError | OSError]] = []
        """Of the agents that could not list their own. They hide no other's."""
        self._path = machine.cache_folder / "sessions"
        self._listed: dict[str, list[Listing]] = {}
        self._checked: dict[str, _Known] = {}
        self._learned: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def listings(self, agents: Iterable[str] = SOURCES) -> list[Listing]:
        """The latest written first."""
        found = [listing for agent in agents if agent in SOURCES for listing in self._listings_of(agent)]
        return sorted(found, key=lambda listing: (-listing.modified_ns, listing.id))

    @cached_property
    def archived(self) -> list[Listing]:
        return [listing for agent in sources_on(self.machine) for listing in agent.listings(archived=True)]

    @cached_property
    def by_id(self) -> dict[str, Listing]:
        """Every session, the archived ones too."""
        return {listing.id: listing for listing in (*self.archived, *self.listings())}

    def is_fork(self, listing: Listing) -> bool:
        """Whether its history lies in other sessions, so that it is never quick to read whole."""
        with suppress(CtxladderError, OSError):
            return self._known(listing).is_fork
        return True

    def quick_facts(self, listing: Listing) -> Facts | None:
        """Provisional, unless the session is small. None if it is empty. Raises CtxladderError or OSError."""
        known = self._known(listing)
        if known.quick is None:
            self._glance(listing)  # While the file is in memory anyway.
            if summary := agent_named(listing.agent, self.machine).summary(listing.location):
                known.quick = _Read(self._facts(summary, listing).provisional())
            else:
                known.quick = _Read(self.whole_facts(listing))
            self._learned.add(_key(listing))
        return known.quick.facts

    def whole_facts(self, listing: Listing, read: Callable[[], Conversation] | None = None) -> Facts | None:
        """`read` reads the session, if the caller has it open."""
        known = self._known(listing)
        if known.whole is None:
            try:
                conversation = read() if read else read_session(listing.location, machine=self.machine)
                known.whole = _Read(self._facts(conversation, listing))
            except CtxladderError as error:
                if error.code != "NO_CONVERSATION":
                    raise
                known.whole = _Read(None)
            self._learned.add(_key(listing))
        return known.whole.facts

    def readable(
        self, listings: Iterable[Listing], is_wanted: Callable[[Glance], bool] | None = None
    ) -> Iterator[tuple[Listing, Facts]]:
        """Each with its quick facts. One that a glance shows not to be wanted is passed over unread."""
        for listing in listings:
            with suppress(CtxladderError, OSError):
                if (not is_wanted or is_wanted(self._glance(listing))) and (facts := self.quick_facts(listing)):
                    yield listing, facts

    def successor_of(self, session: SessionInfo) -> str | None:
        """The export in which a session's work went on, if there is one."""
        since = (session.last_active.timestamp() - _CLOCK_SLACK) * 1e9 if session.last_active else 0
        later = (listing for listing in self.listings() if listing.modified_ns >= since)
        found = (facts.session for _, facts in self.readable(later, lambda glance: glance.may_be_export))
        return successor_among(session, [each for each in found if each.exported_from == session.id])

    def save(self) -> None:
        """Of each agent that was looked at, only the sessions that still exist stay."""
        if "_kept" not in vars(self):
            return
        present = {_key(listing) for listings in self._listed.values() for listing in listings}
        kept = {
            key: raw for key, raw in self._kept.items() if key in present or key.partition(" ")[0] not in self._listed
        }
        for key in self._learned:
            with suppress(UnicodeError):  # Its path is no valid Unicode, so it is read each time.
                kept[key.encode().decode()] = msgspec.Raw(msgspec.msgpack.encode(self._checked[key]))
        if self._learned or len(kept) < len(self._kept):
            with suppress(CtxladderError, OSError):
                self._write(kept)
        self._learned.clear()

    def forget(self, session_ids: Collection[str]) -> None:
        """Leave nothing of these sessions in the file. One that cannot be understood goes whole."""
        kept = {key: raw for key, raw in self._kept.items() if key.partition(" ")[2] not in session_ids}
        with reporting_writes(self._path):
            if kept:
                self._write(kept)
            elif self._path.exists():
                self._path.unlink()
        self._learned.clear()

    def _listings_of(self, agent: str) -> list[Listing]:
        if agent not in self._listed:
            source = agent_named(agent, self.machine)
            try:
                self._listed[agent] = list(source.listings())
            except (CtxladderError, OSError) as error:
                self._listed[agent] = []
                self.failures.append((Listing(agent, agent, source.folders()[0], 0, 0), error))
        return self._listed[agent]

    def _known(self, listing: Listing) -> _Known:
        if known := self._checked.get(key := _key(listing)):
            return known
        stamp = bytes(listing.location), listing.modified_ns, listing.changed_ns, listing.size, listing.title
        known = _decode_known(raw) if (raw := self._kept.get(key)) else None
        if not (known and known.stamp == stamp and known.other_files == _versions(known.other_files)):
            agent = agent_named(listing.agent, self.machine)
            others = _versions(map(str, agent.other_files(listing.location)))
            known = _Known(stamp, others, bool(agent.origin(listing.location)))
        self._checked[key] = known
        return known

    def _glance(self, listing: Listing) -> Glance:
        if (known := self._known(listing)).glance is None:
            known.glance = agent_named(listing.agent, self.machine).glance(listing.location)
            self._learned.add(_key(listing))
        return known.glance

    def _facts(self, conversation: Conversation, listing: Listing) -> Facts:
        named = conversation if conversation.id == listing.id else replace(conversation, id=listing.id)
        return facts_of(named, calibration_of(named, self.machine))

    @cached_property
    def _kept(self) -> dict[str, msgspec.Raw]:
        try:
            data = self._path.read_bytes() if self._path.is_file() else b""
        except OSError:
            return {}
        check, content = data[:8], data[8:]
        return msgspec.msgpack.decode(content, type=dict[str, msgspec.Raw]) if check == _check(content) else {}

    def _write(self, kept: dict[str, msgspec.Raw]) -> None:
        content = msgspec.msgpack.encode(kept)
        make_folders(self._path.parent)
        with new_file(self._path, overwrite=True) as file:
            file.write(_check(content) + content)
        self._kept = kept


def successor_among(source: SessionInfo, exports: Iterable[SessionInfo]) -> str | None:
    """The latest of a session's exports; unless the session itself went on after it."""
    latest = max(
        (each for each in exports if not each.subagent), key=lambda each: (last_active(each), each.id), default=None
    )
    return latest.id if latest and last_active(latest) >= last_active(source) else None


def last_active(session: SessionInfo) -> datetime:
    return session.last_active or datetime.min.replace(tzinfo=UTC)


def _key(listing: Listing) -> str:
    return f"{listing.agent} {listing.id}"


def _versions(paths: Iterable[str]) -> dict[str, tuple[int, ...]]:
    versions: dict[str, tuple[int, ...]] = dict.fromkeys(paths, ())
    for path in versions:
        with suppress(OSError):
            versions[path] = file_version(Path(path).stat())
    return versions


def _check(content: bytes) -> bytes:
    """A notice may name its reset in local time, so the facts depend on the zone as well as on the code."""
    return xxh3_64_digest(repr((_code_version(), time.tzname, time.timezone)).encode() + content)


@cache
def _code_version() -> list[tuple[int, int]]:
    """Unlike the release's number, it changes with every install."""
    walk = os.walk(Path(__file__).parents[1])
    files = (os.stat(f"{folder}/{name}") for folder, _, names in walk for name in names if name.endswith(".py"))  # noqa: PTH116
    return sorted((status.st_size, status.st_mtime_ns) for status in files)
