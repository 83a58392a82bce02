"""Which sessions a search may read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ctxladder_core.base.errors import CtxladderError, Refusal
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.model import Conversation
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
            return []

    def sessions(self) -> Iterator[Conversation]:
        """The latest first. One that cannot be read is passed over."""
        for listing, summary in summaries(listings_of()):
            with suppress(CtxladderError):
                if self.holds(summary) and self.holds(session := read_session(listing.location)):
                    yield session

    def session(self, name: str) -> Conversation:
        """The refusal is the same whatever lies outside, so it tells nothing about that."""
        with suppress(CtxladderError):
            if self.holds(session := read_session(locate_session(name))):
                return session
        message = f"{clip(name, 200)}: names no one session of {self._here}, and --this-project reads no other"
        raise Refusal("OTHER_PROJECT", message)


def _folder_of(session: Conversation) -> Path | None:
    is_usable = Path(session.cwd).is_absolute() and "\0" not in session.cwd
    return Path(os.path.realpath(session.cwd)) if is_usable else None
