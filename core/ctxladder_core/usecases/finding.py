"""Finds the session that `SESSION` means, and the sessions of the current project."""

import os
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from ctxladder_core.agents.agent import Listing
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.records.ends import Glance
from ctxladder_core.status.facts import SessionInfo
from ctxladder_core.store.folder import exports_in
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.options import LAST
from ctxladder_core.usecases.session_index import SessionIndex
from ctxladder_core.usecases.sessions import session_folders

_MOST_LISTED = 4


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


def locate(name: str, index: SessionIndex) -> Path:
    path = Path(name)
    if not name.strip():
        raise InputError("NOT_FOUND", "the session's name is empty")
    if path.name != name or "." in name or (os.path.lexists(path) and not (name == LAST and path.is_dir())):
        return path
    if name != LAST:
        return _by_id(name, index)
    if latest := Project(index).latest:
        return latest[1].location
    message = f"no session has worked in {index.machine.cwd}; `ctxladder list` shows those of all folders"
    raise InputError("NOT_FOUND", message)


def _by_id(name: str, index: SessionIndex) -> Path:
    def named(listings: Iterable[Listing]) -> list[Listing]:
        return [listing for listing in listings if listing.id.lower().startswith(name.lower())]

    matches = named(index.listings()) or named(index.archived)
    matches = [listing for listing in matches if listing.id == name] or matches
    if not matches:
        folders = " or ".join(map(str, session_folders(index.machine)))
        raise InputError("NOT_FOUND", f"{name}: no such file, and no session id in {folders} starts with it")
    if len(matches) > 1:
        listed = ", ".join(listing.id for listing in matches[:_MOST_LISTED])
        more = ", …" if len(matches) > _MOST_LISTED else ""
        raise InputError("AMBIGUOUS", f"{name}: ambiguous, {len(matches)} session ids start with it: {listed}{more}")
    return matches[0].location
