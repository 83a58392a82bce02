"""Which sessions a search may read. An export whose session is gone is read as one with no entries of its own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ctxladder_core.agents.registry import SOURCES
from ctxladder_core.base.errors import CtxladderError, InputError, Refusal
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.store.folder import ExportFolder, exports_in
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.find import LAST, locate_session
from ctxladder_core.usecases.listings import listings_of, summaries
from ctxladder_core.usecases.sessions import read_session


class Project:
    """The current folder; and, since an agent's shell wanders, the one above it that the work began in."""

    def __init__(self) -> None:
        self._here = Path.cwd()
        # A home folder may be a repository too, and is no project.
        above = [parent for parent in self._here.parents if not Path.home().resolve().is_relative_to(parent)]
        self._upwards = [self._here, *above]

    def holds(self, session: Conversation) -> bool:
        folder = _folder_of(session)
        return folder == self._here or (folder in self._upwards and folder in self._above)

    @cached_property
    def _above(self) -> Sequence[Path | None]:
        """As far as the top of a repository. Outside one, the folder of the session that `last` means."""
        for top, folder in enumerate(self._upwards):
            if os.path.lexists(folder / ".git"):
                return self._upwards[: top + 1]
        try:
            return [_folder_of(read_session(locate_session(LAST)))]
        except CtxladderError:
            stored = {_folder_of(_what_is_left(export)) for export in exports_in(Store().folder)}
            return [folder for folder in self._upwards if folder in stored][:1]

    def sessions(self) -> Iterator[Conversation]:
        """The latest first, and then the exports that only the store has. One that cannot be read is passed over."""
        found: set[str] = set()
        for listing, summary in summaries(listings_of()):
            with suppress(CtxladderError):
                if self.holds(summary) and self.holds(session := read_session(listing.location)):
                    found.add(session.id)
                    yield session
        for export in sorted(exports_in(Store().folder), key=ExportFolder.created_at, reverse=True):
            left = _what_is_left(export)
            if left.lineage and found.isdisjoint((left.id, left.lineage.source_id)) and self.holds(left):
                yield left

    def session(self, name: str) -> Conversation:
        """The refusal is the same whatever lies outside, so it tells nothing about that."""
        with suppress(CtxladderError):
            if self.holds(session := session_named(name)):
                return session
        message = f"{clip(name, 200)}: names no one session of {self._here}, and --this-project reads no other"
        raise Refusal("OTHER_PROJECT", message)


def session_named(name: str) -> Conversation:
    """A session; or failing that, what the store has of the export with that id, prefix or path."""
    try:
        return read_session(locate_session(name))
    except InputError as error:
        path = Path(name).absolute()
        exports = [
            export
            for export in exports_in(Store().folder)
            if export.session_id.startswith(name) or (export.manifest and export.manifest.path == path)
        ]
        if len(exports) != 1 or not name or error.code == "AMBIGUOUS":
            raise
        return _what_is_left(exports[0])


def _what_is_left(export: ExportFolder) -> Conversation:
    """Its stored calls are those of its source's agent. The first release recorded neither that nor the folder."""
    lineage, cwd = (export.manifest.lineage, export.manifest.cwd) if export.manifest else (None, "")
    agent = lineage.source_provider if lineage and lineage.source_provider in SOURCES else next(iter(SOURCES))
    return Conversation(export.session_id, agent, (), path=str(export.path), cwd=cwd, lineage=lineage)


def _folder_of(session: Conversation) -> Path | None:
    is_usable = Path(session.cwd).is_absolute() and "\0" not in session.cwd
    return Path(os.path.realpath(session.cwd)) if is_usable else None
