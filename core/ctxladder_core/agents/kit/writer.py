"""What an agent is asked and given when a new session is written for it, and what its writers share.

`Setup` is the agent's own struct of what it has decided about resuming. Nothing else looks inside.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from ctxladder_core.agents.kit.config import as_name
from ctxladder_core.agents.kit.tools import FREEFORM_KEY, Tools, parse_arguments
from ctxladder_core.base.files import make_folders, new_file, reporting_writes
from ctxladder_core.conversation.entry import CALL, REPLY, Entry
from ctxladder_core.conversation.model import Conversation, Finding, Lineage
from ctxladder_core.conversation.permissions import OwnSettings, Permissions, Restriction
from ctxladder_core.records.decoding import JsonObject
from ctxladder_core.shrink.target import Target
from ctxladder_core.tokens.catalogue import ModelWindow

Setup = TypeVar("Setup")

Sent = tuple[Entry, str]
"""An entry with its body."""
History = Iterable[Sent]
"""It is mended, and can be gone through once."""
Command = list[str]


class ResumeRequest(Struct, frozen=True):
    """What a new session should be like."""

    source: Conversation
    at_home: bool
    """The source is a session of the same agent."""
    cwd: str
    model: str | None
    """The one that the operator named."""
    stated_window: int | None
    """The source's, if the new session stays on its model, and the source or the operator has stated it."""
    peak: int = 0
    """The largest request that the source's model has accepted, if the new session stays on that model."""
    own: OwnSettings | None = None
    """How the work last ran in this agent: in the source, or before it."""
    permissions: Permissions = Permissions.ASK
    """The widest mode that the new session may have."""
    restrictions: tuple[Restriction, ...] = ()
    """What it has to be held to, besides what its agent's configuration and `own` hold it to."""

    def window(self, known: ModelWindow) -> int:
        """The window of the new session, given what its agent knows of the model."""
        return self.stated_window or known.after(self.peak)

    @property
    def native(self) -> dict[str, str]:
        return dict(self.own.native if self.own else ())

    @property
    def own_model(self) -> str | None:
        return as_name(self.own.model) if self.own else None


class Resume(Struct, Generic[Setup], frozen=True):
    """What it will be like, given the agent's configuration on this machine."""

    model: str | None
    window: int
    setup: Setup
    native: Mapping[str, str] = {}
    """What its reader will find of that, as far as it bears on the session's recipient and restrictions."""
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


class NewSession(Struct, Generic[Setup], frozen=True):
    """All that a writer needs besides the history."""

    id: str
    cwd: str
    created_at: datetime
    lineage: Lineage
    target: Target
    setup: Setup
    tokens: int
    """Our estimate of the first request."""
    removed: frozenset[int] = frozenset()
    """The digests of the prompts that a plan took out. Nothing that an agent copies may bring one back."""


class Start(Struct, frozen=True):
    """What `go` asks of an agent, beyond resuming a session."""

    prompt: str = ""
    is_watched: bool = False
    """It has to leave no server behind that goes on with the session."""
    own_folder: Path | None = None
    """That of our command. It is on the PATH that the agent gets, and has to stay on that of the agent's shell."""


def json_lines(records: Iterable[JsonObject]) -> Iterator[bytes]:
    encode = msgspec.json.Encoder().encode
    return (encode(record) + b"\n" for record in records)


def messages_of(history: History, shares_results: bool) -> Iterator[list[Sent]]:
    """What goes in each message: a reply with its calls, a result with what is attached to it, or any other entry.

    `shares_results` puts the results of calls that ran side by side in one.
    """

    def key(sent: Sent) -> object:
        if (entry := sent[0]).kind in (REPLY, CALL):
            return None
        return (shares_results or entry.call_id) if entry.call_id else id(entry)

    return (list(group) for _, group in groupby(history, key))


def input_object(call: Entry, text: str) -> tuple[JsonObject, bool]:
    """A call's input as an object, and whether a plain text had to be wrapped for that."""
    arguments = None if call.freeform else parse_arguments(text)
    return ({FREEFORM_KEY: text}, True) if arguments is None else (arguments, False)


def write_beside(path: Path, data: bytes) -> None:
    """Write a file that a new session needs besides its own."""
    with reporting_writes(path):
        make_folders(path.parent)
        with new_file(path) as file:
            file.write(data)
