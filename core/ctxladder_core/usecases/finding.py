"""Finds sessions and their threads: the one scan behind every list and search.

What was read of a session is kept in the cache folder until the session changes. That only saves time: each answer
is what reading the session again would give, so the file may be deleted, and one that is damaged, or was written by
other code or in another time zone, is ignored. It holds titles, so it is private.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_digest

from ctxladder_core.agents import SOURCES
from ctxladder_core.agents.agent import Listing
from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.files import identity, make_folders, new_file, reporting_writes
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.model import Conversation, Lineage
from ctxladder_core.records.files import file_version
from ctxladder_core.records.json_lines import Glance
from ctxladder_core.status.facts import Facts, Row, SessionInfo, Status, facts_of
from ctxladder_core.status.threads import SetAside, Thread, Work, mark, threads_of
from ctxladder_core.usecases.accounts import accounts_of, agent_for
from ctxladder_core.usecases.sessions import calibration_of, read_session, status_of

_SET_ASIDE = "set-aside.json"
_CLOCK_SLACK = 24 * 3600
"""Seconds by which a file's time may lag behind its records'."""


class _Read(msgspec.Struct, frozen=True, array_like=True):
    facts: Facts | None
    """None for a file that holds only bookkeeping, which agents leave behind."""


class _Known(msgspec.Struct, array_like=True):
    """What has been read of one state of a session."""

    stamp: tuple[int, int, int, str, str]
    other_files: dict[str, tuple[int, ...]] | None
    """With the version of each. Without them, nothing of it is believed in a later run."""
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

    def listings(self, accounts: Iterable[str] | None = None) -> list[Listing]:
        """The latest written first. By default, those of every agent and account."""
        chosen = self._accounts if accounts is None else [each for each in accounts if each in self._accounts]
        found = [listing for account in chosen for listing in self._listings_of(account)]
        return sorted(found, key=lambda listing: (-listing.modified_ns, listing.id))

    @cached_property
    def _accounts(self) -> list[str]:
        return accounts_of(SOURCES, self.machine)

    @cached_property
    def archived(self) -> list[Listing]:
        return [listing for account in self._accounts for listing in _listed_by(account, self.machine, archived=True)]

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
            if summary := agent_for(listing.runs_in, self.machine).summary(listing.location):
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

    def best_facts(self, listing: Listing) -> Facts | None:
        """The whole ones if they are known, and else the quick ones."""
        return whole.facts if (whole := self._known(listing).whole) else self.quick_facts(listing)

    def readable(
        self, listings: Iterable[Listing], is_wanted: Callable[[Glance], bool] | None = None
    ) -> Iterator[tuple[Listing, Facts]]:
        """Each with its quick facts. One that a glance shows not to be wanted is passed over unread."""
        for listing in listings:
            with suppress(CtxladderError, OSError):
                if (not is_wanted or is_wanted(self._glance(listing))) and (facts := self.quick_facts(listing)):
                    yield listing, facts

    def threads_around(self, statuses: Sequence[Status]) -> list[Thread]:
        """The threads of some sessions, which stand for themselves there."""
        now, threshold = statuses[0].now, statuses[0].situation.threshold
        known = {each.session.id: each for each in statuses}

        def add(found: Iterable[tuple[Listing, Facts]]) -> list[Status]:
            new = (facts for _, facts in found if facts.session.id not in known and not facts.session.subagent)
            added = {facts.session.id: status_of(facts, self.machine, now, threshold) for facts in new}
            known.update(added)
            return list(added.values())

        latest = statuses
        while ids := [name for each in latest if (made := each.facts.trace.lineage) for name in _earlier_ids(made)]:
            latest = add(self.readable(self.by_id[name] for name in ids if name in self.by_id))
        # No export is older than its thread. One whose first session is gone, or lies about its time, may be any age.
        firsts = [each.facts.trace.started_at for each in known.values() if not each.facts.trace.lineage]
        since = min((start.timestamp() if start and start <= now else 0 for start in firsts), default=0)
        since = since if all(each.session.exported_from in (None, *known) for each in known.values()) else 0
        later = (listing for listing in self.listings() if listing.modified_ns >= (since - _CLOCK_SLACK) * 1e9)
        add(pair for pair in self.readable(later, lambda glance: glance.may_be_export) if pair[1].trace.lineage)
        wanted = {each.session.path: each for each in statuses}
        everyone = {each.session.path: each for each in known.values()} | wanted
        threads = threads_of(everyone.values(), set_aside_on(self.machine))
        return [thread for thread in threads if any(each.session.path in wanted for each in thread.members)]

    def lists(self, session: SessionInfo) -> bool:
        """Whether its agent would find it by its id. A copy that lies elsewhere is not listed."""
        own = (each for each in self.listings([session.runs_in]) if each.id == session.id)
        real = identity(session.path)
        return not session.subagent and any(identity(each.location) == real for each in own)

    def row_of(self, status: Status) -> Row:
        """With its place in its thread."""
        return status.row(self.threads_around([status])[0].place_of(status))

    def save(self) -> None:
        """Of each agent that was looked at, only the sessions that still exist stay."""
        if "_kept" not in vars(self):
            return
        present = {_key(listing) for listings in self._listed.values() for listing in listings}
        kept = {
            key: raw for key, raw in self._kept.items() if key in present or key.partition("\0")[0] not in self._listed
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
        kept = {key: raw for key, raw in self._kept.items() if key.split("\0")[1] not in session_ids}
        with reporting_writes(self._path):
            if kept:
                self._write(kept)
            elif self._path.exists():
                self._path.unlink()
        self._learned.clear()

    def _listings_of(self, account: str) -> list[Listing]:
        if account not in self._listed:
            try:
                self._listed[account] = _listed_by(account, self.machine)
            except (CtxladderError, OSError) as error:
                self._listed[account], agent = [], agent_for(account, self.machine)
                self.failures.append((Listing(account, agent.name, agent.folders()[0], 0, 0), error))
        return self._listed[account]

    def _known(self, listing: Listing) -> _Known:
        if known := self._checked.get(key := _key(listing)):
            return known
        stamp = listing.modified_ns, listing.changed_ns, listing.size, listing.title, listing.cwd
        known = _decode_known(raw) if (raw := self._kept.get(key)) else None
        if not (known and known.stamp == stamp and known.other_files == _versions(known.other_files or ())):
            agent = agent_for(listing.runs_in, self.machine)
            files = agent.other_files(listing.location)
            others = None if files is None else _versions(map(str, files))
            known = _Known(stamp, others, bool(agent.origin(listing.location)))
        self._checked[key] = known
        return known

    def _glance(self, listing: Listing) -> Glance:
        if (known := self._known(listing)).glance is None:
            known.glance = agent_for(listing.runs_in, self.machine).glance(listing.location)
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


def _listed_by(account: str, machine: Machine, archived: bool = False) -> list[Listing]:
    listings = agent_for(account, machine).listings(archived)
    return [replace(listing, account=account) for listing in listings] if ":" in account else list(listings)


def _earlier_ids(lineage: Lineage) -> tuple[str, ...]:
    return tuple(filter(None, (lineage.source_id, lineage.thread_id)))


class _SetAside(msgspec.Struct, frozen=True):
    """This is a stored format."""

    version: Literal[1]
    heads: dict[str, str]


def set_aside_on(machine: Machine) -> SetAside:
    """Without a file that can be read, the person is only asked again."""
    try:
        return msgspec.json.decode((machine.data_folder / _SET_ASIDE).read_bytes(), type=_SetAside).heads
    except (OSError, ValueError):
        return {}


def remember_choice(work: Work, machine: Machine) -> None:
    """The person goes on with one of several sessions that have gone on, so the others count as left."""
    others = [tip for tip in work.thread.tips if tip.session.path != work.head.session.path]
    if 0 < len(others) < len(work.thread.tips):
        earlier = {name: at for name, at in set_aside_on(machine).items() if name != work.head.session.id}
        heads = earlier | {tip.session.id: mark(tip.facts.trace.answered_at) for tip in others}
        with suppress(CtxladderError, OSError):  # The person is then only asked again.
            make_folders((path := machine.data_folder / _SET_ASIDE).parent)
            with new_file(path, overwrite=True) as file:
                file.write(msgspec.json.encode(_SetAside(1, heads)))


def _key(listing: Listing) -> str:
    return f"{listing.runs_in}\0{listing.id}\0{listing.location}"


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
