"""What the records of 1.x and of 2.x have in common. Every field has a default, so a bad one costs only itself."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field

from ctxladder_core.base.instants import from_epoch
from ctxladder_core.conversation.entry import Span
from ctxladder_core.conversation.model import Lineage
from ctxladder_core.records.decoding import LineDecoder

NAME = "opencode"
OWN_PROVIDER = "ctxladder"
"""Stands for the provider of what we write, where a record has to name one."""
FREEFORM_KEY = "input"
"""A call's input has to be an object, so a plain text goes in one under this key."""


class Version(StrEnum):
    """The two generations of the client, which share a database file and no format."""

    V1 = "1"
    V2 = "2"


class Row(NamedTuple):
    """A message as it is stored: its JSON, and that of each part that is stored apart from it, by id."""

    id: str
    type: str
    data: bytes
    parts: list[tuple[str, bytes]]


class MessageSpan(Span, frozen=True, gc=False):
    id: str


class Times(Struct):
    created: float = 0
    completed: float = 0
    compacted: float = 0


def moment(milliseconds: float) -> datetime | None:
    return from_epoch(milliseconds / 1000)


class ModelRef(Struct):
    provider: str = field(default="", name="providerID")
    id: str = ""
    model_id: str = field(default="", name="modelID")
    variant: str | None = None
    """How hard it thinks."""

    @property
    def name(self) -> str | None:
        """As `--model` takes it."""
        own = self.id or self.model_id
        return f"{self.provider}/{own}" if own and self.provider not in ("", OWN_PROVIDER) else None


class Cache(Struct):
    read: int = 0
    write: int = 0


class Tokens(Struct):
    input: int = 0
    output: int = 0
    reasoning: int = 0
    total: int = 0
    cache: Cache = field(default_factory=Cache)


class Marks(Struct, omit_defaults=True):
    """What the client's records cannot say of an entry that we wrote. The lineage's version covers this format."""

    summary: bool = False
    freeform: bool = False
    failed: bool = False


class Metadata(Struct):
    """Of a message, a part or a call."""

    exit: int | None = None
    truncated: bool = False
    interrupted: bool = False
    background: bool = False
    keep_id: str = field(default="", name="keepID")
    recent: str = ""
    output: object = None
    source: object = None
    """What made a message that the person did not type."""
    ctxladder: Marks = field(default_factory=Marks)


class Location(Struct):
    directory: str = ""


class StoredRule(Struct):
    """A permission: `permission`, `pattern` and `action` in 1.x; `action`, `resource` and `effect` in 2.x."""

    permission: str = ""
    pattern: str = "*"
    action: str = ""
    resource: str = "*"
    effect: str = ""


class Revert(Struct):
    message_id: str = field(default="", name="messageID")
    part_id: str = field(default="", name="partID")


class SessionMetadata(Struct):
    ctxladder: Lineage | None = None


class Info(Struct):
    id: str = ""
    parent_id: str | None = field(default=None, name="parentID")
    title: str | None = None
    version: str = ""
    directory: str = ""
    location: Location = field(default_factory=Location)
    agent: str | None = None
    model: ModelRef | None = None
    permission: list[StoredRule] = []
    permissions: list[StoredRule] = []
    revert: Revert | None = None
    time: Times = field(default_factory=Times)
    metadata: SessionMetadata = field(default_factory=SessionMetadata)


INFO = LineDecoder(Info)
