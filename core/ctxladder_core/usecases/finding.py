"""Finds sessions: the one scan behind every list and search, the current project, and what `SESSION` means.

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

from ctxladder_core.agents import SOURCES, TARGETS, agent_meant, agent_named, sources_on
from ctxladder_core.agents.agent import Listing
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.files import make_folders, new_file, reporting_writes, repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import ids_meant
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.records.files import file_version
from ctxladder_core.records.json_lines import Glance
from ctxladder_core.status.facts import Facts, SessionInfo, facts_of
from ctxladder_core.store.folder import exports_in
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.options import LAST
from ctxladder_core.usecases.sessions import calibration_of, read_session, session_folders

_CLOCK_SLACK = 24 * 3600
"""Seconds by which a file's time may lag behind its records'."""

_MOST_LISTED = 4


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
        stamp = listing.modified_ns, listing.changed_ns, listing.size, listing.title, listing.cwd
        known = _decode_known(raw) if (raw := self._kept.get(key)) else None
        if not (known and known.stamp == stamp and known.other_files == _versions(known.other_files or ())):
            agent = agent_named(listing.agent, self.machine)
            files = agent.other_files(listing.location)
            others = None if files is None else _versions(map(str, files))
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
    return f"{listing.agent}\0{listing.id}\0{listing.location}"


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


class Project:
    """The current folder; and, since an agent's shell wanders, the one above it that the work began in."""

    def __init__(self, index: SessionIndex) -> None:
        self.index, self.here = index, index.machine.cwd
        # A home folder may be a repository too, and is no project.
        home = Path(os.path.realpath(index.machine.home))
        self._upwards = [self.here, *(parent for parent in self.here.parents if not home.is_relative_to(parent))]
        self._real = cache(_real_folder)

    def holds(self, cwd: str) -> bool:
        """Whether a session that works in `cwd` is the project's."""
        folder = self._real(cwd)
        return folder == self.here or (folder in self._upwards and folder in self._above)

    def holds_or_encloses(self, cwd: str) -> bool:
        """The same, or it works somewhere below the current folder."""
        return self.holds(cwd) or ((folder := self._real(cwd)) is not None and folder.is_relative_to(self.here))

    def listings(self) -> Iterator[Listing]:
        """The latest first."""
        return (listing for listing, session in self._near() if self.holds(session.cwd))

    @cached_property
    def latest(self) -> tuple[Path, Listing] | None:
        """The latest session that worked in the current folder; or else in the nearest one above, short of the home."""
        latest: dict[Path | None, Listing] = {}
        for listing, session in self._near():
            if not session.subagent:
                latest.setdefault(self._real(session.cwd), listing)
            if self.here in latest:
                break
        return next(((folder, latest[folder]) for folder in self._upwards if folder in latest), None)

    @cached_property
    def _above(self) -> list[Path]:
        """As far as the top of a repository. Outside one, the nearest folder that has had a session."""
        if (top := repository_of(self.here)) in self._upwards:
            return [folder for folder in self._upwards if folder.is_relative_to(top)]
        if self.latest:
            return [self.latest[0]]
        manifests = (export.manifest for export in exports_in(Store.on(self.index.machine).folder))
        stored = {self._real(manifest.cwd) for manifest in manifests if manifest}
        return [folder for folder in self._upwards if folder in stored][:1]

    def _near(self) -> Iterator[tuple[Listing, SessionInfo]]:
        def may_be_near(glance: Glance) -> bool:
            return glance.folders is None or any(self._real(cwd) in self._upwards for cwd in glance.folders)

        return ((each, facts.session) for each, facts in self.index.readable(self.index.listings(), may_be_near))


def _real_folder(cwd: str) -> Path | None:
    return Path(os.path.realpath(cwd)) if Path(cwd).is_absolute() and "\0" not in cwd else None


def locate_session(name: str, *, machine: Machine | None = None) -> Path:
    """`name` is a path, a session id, a unique prefix of one, or `last`."""
    with SessionIndex(machine or Machine.current()) as index:
        return locate(name, index)


def as_typed(name: str, machine: Machine) -> str:
    """An id or a path, without the blanks that copying leaves around it, and with a `~` that no shell has expanded."""
    if os.path.lexists(name):
        return name
    return str(machine.expand(name)) if (name := name.strip()).startswith("~/") else name


def locate(name: str, index: SessionIndex) -> Path:
    name = as_typed(name, index.machine)
    path = Path(name)
    if not name:
        raise InputError("NOT_FOUND", "the session's name is empty")
    if path.name != name or "." in name or (os.path.lexists(path) and not (name == LAST and path.is_dir())):
        return path
    if name.lower() != LAST:
        return _by_id(name, index)
    if latest := Project(index).latest:
        return latest[1].location
    message = f"no session has worked in {index.machine.cwd}; `ctxladder list` shows those of all folders"
    raise InputError("NOT_FOUND", message)


def _by_id(name: str, index: SessionIndex) -> Path:
    def named(listings: list[Listing]) -> list[Listing]:
        ids = ids_meant(name, [listing.id for listing in listings])
        return [listing for listing in listings if listing.id in ids]

    matches = named(index.listings()) or named(index.archived)
    if not matches:
        folders = " or ".join(map(str, session_folders(index.machine)))
        question = f"; did you mean `--to {agent_meant(name)}`?" if agent_meant(name) in TARGETS else ""
        raise InputError("NOT_FOUND", f"{name}: no such file, and no session id in {folders} starts with it{question}")
    if len({listing.id for listing in matches}) == 1 < len(matches):
        places = ", ".join(str(listing.location) for listing in matches[:_MOST_LISTED])
        raise InputError("AMBIGUOUS", f"{name}: {len(matches)} files hold a session of this id; name one: {places}")
    if len(matches) > 1:
        listed = ", ".join(listing.id for listing in matches[:_MOST_LISTED])
        more = ", …" if len(matches) > _MOST_LISTED else ""
        raise InputError("AMBIGUOUS", f"{name}: ambiguous, {len(matches)} session ids start with it: {listed}{more}")
    return matches[0].location
