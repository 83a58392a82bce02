"""What a provider implements. A new one is a folder beside this file, and a line in `registry`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ctxladder_core.conversation.entry import Entry
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.conversation.model import Conversation, Lineage
from ctxladder_core.providers.entries import EntryMaker
from ctxladder_core.shrink.target import ImageLimits, Target
from ctxladder_core.tokens.meter import Meter

if TYPE_CHECKING:
    from ctxladder_core.providers.masking import AllowList

Record = dict[str, Any]


class Reader(ABC):
    """Takes a session line by line. It can be asked for the conversation at any point, and then fed more."""

    keeps_bodies: ClassVar[bool] = False
    """Its entries hold their text, so the size of a file that it takes is limited."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.findings = Findings()
        self.make = EntryMaker(self.findings)

    @abstractmethod
    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        """Read one line, which is at `offset` in the source's file number `file`."""

    @abstractmethod
    def conversation(self) -> Conversation:
        """The conversation so far."""

    @staticmethod
    @abstractmethod
    def bodies(raw: bytes) -> list[str]:
        """The bodies of the entries of one line, by slot."""


@dataclass(frozen=True, slots=True)
class Ancestor:
    """A file whose first lines are the beginning of another's history."""

    path: Path
    includes: Callable[[bytes, int], bool]
    """Whether a line, at an offset, still belongs to that beginning."""

    def beginning(self, lines: Iterable[tuple[bytes, int]]) -> Iterator[tuple[bytes, int]]:
        return takewhile(lambda line: self.includes(*line), lines)


class Provider(ABC):
    """A format that we can read."""

    name: ClassVar[str]
    reader: ClassVar[type[Reader]]

    @abstractmethod
    def recognises(self, record: Record) -> bool:
        """Whether a record near the start of a file shows that the file is ours."""

    @abstractmethod
    def meter(self, model: str | None) -> Meter:
        """The table's rates for a model."""

    @abstractmethod
    def window(self, model: str | None, peak: int = 0) -> int:
        """The window that the client is assumed to work in, given the most tokens that it was seen to use."""

    @abstractmethod
    def allow_list(self, path: Path) -> "AllowList":
        """What survives when the session at `path` is redacted. Import it here: no other command needs it."""

    def ancestors(self, path: Path, first_line: Callable[[Path], bytes], findings: Findings) -> list[Ancestor]:
        """The files to read before `path`, oldest first."""
        return []


@dataclass(frozen=True, slots=True)
class NewSession:
    """All that a writer needs besides the history."""

    id: str
    cwd: str
    created_at: datetime
    lineage: Lineage
    target: Target
    tokens: int
    """Our estimate of the first request."""


class Client(Provider):
    """A provider that also has sessions on this machine, and resumes the ones that we write."""

    title: ClassVar[str]
    """Its name for people."""
    model_prefix: ClassVar[str]
    """How the names of its maker's models start."""
    images: ClassVar[ImageLimits] = ImageLimits()
    has_error_flags: ClassVar[bool] = True

    @abstractmethod
    def sessions_folder(self) -> Path: ...

    @abstractmethod
    def sessions(self) -> dict[str, Path]:
        """The file of each session on this machine, by id."""

    def names(self) -> dict[str, str]:
        """The titles that the client keeps outside its session files, by id."""
        return {}

    @abstractmethod
    def resumable_window(self, model: str | None, window: int | None) -> tuple[str | None, int]:
        """The model to name and the window that a new session gets, if it asks for these."""

    @abstractmethod
    def records(self, session: NewSession, history: Iterable[tuple[Entry, str]]) -> Iterator[Record]:
        """The lines of a new session, from a mended history with its bodies."""

    @abstractmethod
    def destination(self, session: NewSession) -> Path:
        """Where the client looks for the session."""

    @abstractmethod
    def resume_commands(self, session: NewSession, path: Path) -> list[list[str]]:
        """What to run, in order, to resume the session that was written to `path`."""

    def install_commands(self, session: NewSession, path: Path) -> list[list[str]]:
        """What to run to copy a session from `path` to where the client looks for it."""
        destination = self.destination(session)
        return [["mkdir", "-p", str(destination.parent)], ["cp", str(path), str(destination)]]

    def announce(self, session: NewSession) -> None:
        """Tell the client about a session that is now at its destination, if the file alone is not enough."""
