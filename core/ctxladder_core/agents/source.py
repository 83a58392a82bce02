"""Where an agent's sessions are, and how they are read. A source never changes them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.records.files import Sample
from ctxladder_core.records.session import OpenSession


class Listing(Struct, frozen=True):
    """A session, before it is read. It differs whenever the session does."""

    id: str
    location: Path
    modified_ns: int
    size: int
    """Roughly, in bytes."""
    title: str = ""
    """If the agent keeps one outside the session."""
    agent: str = ""
    changed_ns: int = 0
    """When its file last changed in any way, even in its mode."""


class Source(ABC):
    def folders(self) -> list[Path]:
        """Where it keeps sessions on this machine. They are watched for changes."""
        return []

    def listings(self) -> Iterable[Listing]:
        """Its sessions on this machine."""
        return ()

    def archived(self) -> Iterable[Listing]:
        """The sessions that were put away: no list shows them, but their ids still find them."""
        return ()

    def origin(self, location: Path) -> Path | None:
        """Where a session's history begins, if not in itself. To read it whole is then to read all between."""
        return None

    def holds(self, location: Path) -> bool:
        """Whether a location that is no file of records, such as a session in a database, is one of its own."""
        return False

    @abstractmethod
    def recognises(self, sample: Sample) -> bool:
        """Whether a record near the start of a file shows that the file is one of its own."""

    @abstractmethod
    def open(self, location: Path, toolbox: Toolbox, sample: Sample | None) -> OpenSession:
        """`sample` is the one that it recognised, unless it holds the location."""

    def open_branch(self, location: Path, toolbox: Toolbox, sample: Sample | None, leaf: str) -> OpenSession:
        """Like `open`, for the branch that ends at the record `leaf`."""
        raise InputError("BAD_OPTION", "a leaf cannot be chosen, since this agent's sessions have no branches")

    def summarise(self, location: Path, toolbox: Toolbox) -> Conversation | None:
        """Enough of a session for a provisional row in a list; or None if it is as well to read it whole."""
        return None

    @abstractmethod
    def version(self, location: Path) -> tuple[int, ...]:
        """The `version` that the conversation would have if it were read now. It may raise OSError."""

    @abstractmethod
    def redact(self, location: Path, out: Path, toolbox: Toolbox, sample: Sample | None) -> list[Path]:
        """Write a copy without content to `out`. Return it, and then any other files that the copy needs."""
