"""Which sessions a search may read."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ctxladder_core.base.errors import CtxladderError, Refusal
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.usecases.find import locate_session
from ctxladder_core.usecases.listings import listings_of, summaries
from ctxladder_core.usecases.sessions import read_session


@dataclass(frozen=True, slots=True)
class Project:
    """A folder; and, since an agent's shell wanders, those above it as far as the top of its repository."""

    folders: tuple[Path, ...]

    @classmethod
    def at(cls, folder: Path) -> Self:
        here = folder.resolve()
        # A home folder may be a repository too, and is no project.
        upwards = [here, *(parent for parent in here.parents if not Path.home().resolve().is_relative_to(parent))]
        top = next((at for at, each in enumerate(upwards) if os.path.lexists(each / ".git")), 0)
        return cls(tuple(upwards[: top + 1]))

    def holds(self, session: Conversation) -> bool:
        is_usable = Path(session.cwd).is_absolute() and "\0" not in session.cwd
        return is_usable and Path(os.path.realpath(session.cwd)) in self.folders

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
        message = f"{clip(name, 200)}: names no one session of {self.folders[0]}, and --this-project reads no other"
        raise Refusal("OTHER_PROJECT", message)
