"""How a session that an agent resumes is written. A sink stages it; it gets its name only on `commit`."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import ClassVar

import msgspec
from msgspec import Struct, field

from ctxladder_core.agents.kit.config import as_name
from ctxladder_core.agents.kit.tools import Tools
from ctxladder_core.base.files import StagedFile, staged_file
from ctxladder_core.conversation.entry import Entry
from ctxladder_core.conversation.model import Conversation, Finding, Lineage
from ctxladder_core.conversation.permissions import OwnSettings, Permissions, Restriction
from ctxladder_core.records.decoding import Record
from ctxladder_core.shrink.target import Target

History = Iterable[tuple[Entry, str]]
"""A mended history, each entry with its body. It can be gone through once."""
Command = list[str]


class NewSession(Struct, frozen=True):
    """All that a sink needs besides the history."""

    id: str
    cwd: str
    created_at: datetime
    lineage: Lineage
    target: Target
    tokens: int
    """Our estimate of the first request."""
    removed: frozenset[int] = frozenset()
    """The digests of the prompts that a plan took out. Nothing that a sink copies may bring one back."""


class ResumeRequest(Struct, frozen=True):
    """What a new session should be like."""

    source: Conversation
    at_home: bool
    """The source is a session of the sink's own agent."""
    cwd: str
    model: str | None
    """The one that the operator named."""
    window: int | None
    """The source's, if the new session stays on the source's model."""
    window_is_assumed: bool = False
    """Neither the source nor the operator gave that window."""
    own: OwnSettings | None = None
    """How the work last ran in the sink's own agent: in the source, or before it."""
    permissions: Permissions = Permissions.ASK
    """The widest mode that the new session may have."""
    restrictions: tuple[Restriction, ...] = ()
    """What it has to be held to, besides what its agent's configuration and `own` hold it to."""

    @property
    def native(self) -> dict[str, str]:
        return dict(self.own.native if self.own else ())

    @property
    def own_model(self) -> str | None:
        return as_name(self.own.model) if self.own else None


class Resume(Struct, frozen=True):
    """What it will be like, given the agent's configuration on this machine."""

    model: str | None
    window: int
    settings: Mapping[str, str] = field(default_factory=dict)
    """Whatever else the sink has decided. It gets this back as `NewSession.target.settings`.

    What its reader would put in `Conversation.native` has the same key here.
    """
    findings: tuple[Finding, ...] = ()
    """What the operator has to know before anything is written."""
    tools: Tools | None = None
    """If the configuration decides which the agent has."""
    compacts_at: int | None = None
    """The tokens in use at which the agent compacts or cuts the history by itself, if that may come early."""
    permissions: Permissions | None = None
    """The mode that it starts in, as its reader would say. None if the agent's configuration decides."""
    in_words: str = ""
    """What it may do, where the usual words for that mode would mislead."""
    unheld: tuple[Restriction, ...] = ()
    """The restrictions that it cannot be held to. One that nobody can read need not be named."""
    needs_model: bool = False
    """The provider is not one that the person chose for this work, and a `PROVIDER_CHANGED` finding says why."""


class Sink(ABC):
    has_error_flags: ClassVar[bool] = True
    is_imported: ClassVar[bool] = False
    """The agent copies the file into a store of its own, so the file does not show whether the session lives."""

    @abstractmethod
    def resume(self, request: ResumeRequest) -> Resume:
        """Decide how the new session resumes. This may read the agent's configuration, and writes nothing."""

    def new_id(self, now: datetime) -> str:
        return str(uuid.uuid4())

    @abstractmethod
    def destination(self, session: NewSession) -> Path:
        """Where the session is written unless the operator says otherwise."""

    @abstractmethod
    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        """The content of the new file, in pieces."""

    @contextmanager
    def stage(self, session: NewSession, history: History, path: Path) -> Iterator[StagedFile]:
        """Write the session under a name that no agent reads. Unless the block commits it, nothing is left."""
        with staged_file(path) as staged:
            staged.file.writelines(self.encode(session, history))
            yield staged

    def announce(self, session: NewSession) -> None:  # noqa: B027  (most agents need nothing)
        """Tell the agent about a session that is now at its destination, if the file alone is not enough."""

    def retract(self, session_id: str) -> None:  # noqa: B027
        """Take back what `announce` told, once the session is deleted."""

    @abstractmethod
    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        """What to run, in order, to resume the session that was written to `path`."""

    def delete_commands(self, session_id: str) -> list[Command]:
        """What the person has to run to remove a session that the agent has imported."""
        return []

    def install_commands(self, session: NewSession, path: Path) -> list[Command]:
        """What to run to get a session from `path` to where the agent looks for it."""
        destination = self.destination(session)
        if path == destination:
            return []
        return [["mkdir", "-p", str(destination.parent)], ["cp", str(path), str(destination)]]


def json_lines(records: Iterable[Record]) -> Iterator[bytes]:
    encode = msgspec.json.Encoder().encode
    return (encode(record) + b"\n" for record in records)
