"""The current project, the work in it, and what `SESSION` means."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents import TARGETS, agent_meant
from ctxladder_core.agents.agent import Listing
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.files import identity, repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip, ids_meant
from ctxladder_core.records.json_lines import Glance
from ctxladder_core.status.facts import Facts, SessionInfo, facts_of
from ctxladder_core.status.standing import FULL_SHARE
from ctxladder_core.status.threads import Work, likeliest
from ctxladder_core.store.folder import exports_in
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.accounts import title_of
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.options import LAST
from ctxladder_core.usecases.sessions import calibration_of, session_folders, skim_session, status_of

_MOST_LISTED = 4
_LARGEST_GREETING = 1 << 20
_LONGEST_LIMIT = timedelta(days=7)
"""A session that is so much older than the latest is not the one that a person means."""


class Project:
    """The current folder; and, since an agent's shell wanders, the one above it that the work began in."""

    def __init__(self, index: SessionIndex) -> None:
        self.index, self.here = index, index.machine.cwd
        # A home folder may be a repository too, and is no project.
        home, self._here, top = identity(index.machine.home), identity(self.here), repository_of(self.here)
        upwards = [self._here, *(parent for parent in self._here.parents if not home.is_relative_to(parent))]
        self._top = identity(top) if top and identity(top) in upwards else None
        self._upwards = upwards[: upwards.index(self._top) + 1] if self._top else upwards
        self._real = cache(_real_folder)

    def holds(self, cwd: str) -> bool:
        """Whether a session that works in `cwd` is the project's."""
        folder = self._real(cwd)
        return folder == self._here or (folder in self._upwards and folder in self._above)

    def holds_or_encloses(self, cwd: str) -> bool:
        """The same, or it works somewhere below the current folder."""
        return self.holds(cwd) or ((folder := self._real(cwd)) is not None and folder.is_relative_to(self._here))

    def listings(self) -> Iterator[Listing]:
        """The latest first."""
        return (listing for listing, facts in self._among(self._upwards.__contains__) if self.holds(facts.session.cwd))

    def likeliest_work(self, now: datetime, threshold: float) -> list[Work]:
        """Raises InputError if the project has none."""
        if not self._latest:
            message = f"no session has worked in {self.here}; `ctxladder list` shows those of all folders"
            raise InputError("NOT_FOUND", message)
        statuses = [status_of(facts, self.index.machine, now, threshold) for facts in self._latest]
        return likeliest(self.index.threads_around(statuses))

    @cached_property
    def _latest(self) -> list[Facts]:
        """The recent sessions of the current folder; or else of the nearest one above; or else of its repository."""
        found: dict[Path | None, list[tuple[Listing, Facts]]] = {}
        for listing, facts in self._among(self._upwards.__contains__):
            if self._here in found and not _is_recent(listing, found[self._here][0][0]):
                break
            if not facts.session.subagent:
                found.setdefault(self._real(facts.session.cwd), []).append((listing, facts))
        nearest = next((found[folder] for folder in self._upwards if folder in found), None)
        if nearest is None and (top := self._top):
            inside = self._among(lambda folder: folder.is_relative_to(top))
            nearest = [pair for pair in inside if not pair[1].session.subagent]
        return [self._weighed(*pair) for pair in nearest or () if nearest and _is_recent(pair[0], nearest[0][0])]

    def _weighed(self, listing: Listing, facts: Facts) -> Facts:
        """A client writes so much about itself that even a greeting is read only in part."""
        if not (facts.is_provisional and facts.trace.is_slight):
            return facts
        with suppress(CtxladderError, OSError):
            if listing.size <= _LARGEST_GREETING and (whole := self.index.whole_facts(listing)):
                return whole
        return replace(facts, trace=replace(facts.trace, is_slight=False))

    @cached_property
    def _above(self) -> list[Path]:
        """As far as the top of a repository. Outside one, the nearest folder that has had a session."""
        if self._top:
            return self._upwards
        if self._latest:
            return list(filter(None, [self._real(self._latest[0].session.cwd)]))
        manifests = (export.manifest for export in exports_in(Store.on(self.index.machine).folder))
        stored = {self._real(manifest.cwd) for manifest in manifests if manifest}
        return [folder for folder in self._upwards if folder in stored][:1]

    def _among(self, is_wanted: Callable[[Path], bool]) -> Iterator[tuple[Listing, Facts]]:
        """The sessions of some folders, the latest first."""

        def is_there(cwd: str) -> bool:
            return (folder := self._real(cwd)) is not None and is_wanted(folder)

        def may_be_there(glance: Glance) -> bool:
            return glance.folders is None or any(map(is_there, glance.folders))

        return (
            pair for pair in self.index.readable(self.index.listings(), may_be_there) if is_there(pair[1].session.cwd)
        )


def _is_recent(listing: Listing, latest: Listing) -> bool:
    return latest.modified_ns - listing.modified_ns < _LONGEST_LIMIT.total_seconds() * 1e9


def _real_folder(cwd: str) -> Path | None:
    return identity(cwd) if Path(cwd).is_absolute() and "\0" not in cwd else None


def locate_session(name: str, *, machine: Machine | None = None) -> Path:
    """`name` is a path, a session id, a unique prefix of one, or `last`."""
    with SessionIndex(machine or Machine.current()) as index:
        return locate(name, index)


def as_typed(name: str, machine: Machine) -> str:
    """An id or a path, without the blanks that copying leaves around it, and with a `~` that no shell has expanded."""
    if os.path.lexists(name):
        return name
    return str(machine.expand(name)) if (name := name.strip()).startswith(("~/", f"~{os.sep}")) else name


def locate(name: str, index: SessionIndex) -> Path:
    name = as_typed(name, index.machine)
    path = Path(name)
    if not name:
        raise InputError("NOT_FOUND", "the session's name is empty")
    if path.name != name or "." in name or (os.path.lexists(path) and not (name == LAST and path.is_dir())):
        return path
    if name.lower() != LAST:
        return _by_id(name, index)
    return Path(Project(index).likeliest_work(datetime.now(UTC), FULL_SHARE)[0].source.session.path)


def work_named(name: str, index: SessionIndex, now: datetime, threshold: float) -> list[Work]:
    """The thread of the session that `name` means, at its head. With several, the person has to choose."""
    if _is_last(name):
        return Project(index).likeliest_work(now, threshold)
    conversation = skim_session(locate(name, index), index.machine)
    facts = facts_of(conversation, calibration_of(conversation, index.machine))
    (thread,) = index.threads_around([status := status_of(facts, index.machine, now, threshold)])
    return [Work(thread, head) for head in thread.heads_after(status)]


def source_named(name: str, index: SessionIndex, now: datetime, threshold: float) -> Path:
    """What to export. Since that writes, `last` is never a guess."""
    if not _is_last(name):
        return locate(name, index)
    return Path(only_work(Project(index).likeliest_work(now, threshold), "export").source.session.path)


def name_of(session: SessionInfo, machine: Machine) -> str:
    """What finds it again: its id, unless it lies where no agent lists it."""
    with SessionIndex(machine) as index:
        return session.id if index.lists(session) else session.path


def _is_last(name: str) -> bool:
    return name.strip().lower() == LAST and not Path(name).is_file()


def only_work(works: Sequence[Work], command: str) -> Work:
    """Raises InputError, with a short list, unless there is just one."""
    if len(works) == 1:
        return works[0]
    named = (
        f"{each.head.session.id} ({title_of(each.head.session.runs_in)}, {clip(each.head.session.title, 40)!r})"
        for each in works[:_MOST_LISTED]
    )
    raise InputError("AMBIGUOUS", f"{why_unclear(works)} Name one, as in `ctxladder {command} ID`: {'; '.join(named)}")


def why_unclear(works: Sequence[Work]) -> str:
    if all(work.thread is works[0].thread for work in works):
        return f"This work has gone on in {len(works)} sessions, which lack each other's turns."
    return "Several sessions of this project may be meant."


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
