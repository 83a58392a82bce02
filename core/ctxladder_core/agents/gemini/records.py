"""The fields of a Gemini CLI session that we read. The decoder skips all others without building them."""

from typing import Any

from msgspec import Struct, field

from ctxladder_core.conversation.entry import Kind
from ctxladder_core.conversation.model import Lineage
from ctxladder_core.records.decoding import LineDecoder

FREEFORM_KEY = "input"
"""The API wants an object as a call's input, so a plain text goes in one under this key."""


class Blob(Struct, rename="camel", gc=False):
    mime_type: str = ""
    data: str = ""


class FunctionCall(Struct, gc=False):
    id: str | None = None
    name: str = ""
    args: Any = None


class FunctionResponse(Struct, gc=False):
    id: str | None = None
    name: str = ""
    response: Any = None
    parts: "list[Part | str] | None" = None


class Part(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    inline_data: Blob | None = None
    function_call: FunctionCall | None = None
    function_response: FunctionResponse | None = None


Content = str | Part | list[Part | str] | None


class ToolCall(FunctionCall, gc=False):
    result: Content = None


class Thought(Struct, gc=False):
    subject: str = ""
    description: str = ""


class Tokens(Struct, gc=False):
    input: int = 0
    output: int = 0
    thoughts: int | None = None


class Own(Struct, rename="camel", gc=False, omit_defaults=True):
    """What we add to a message. The client keeps it even when it copies a session, unlike anything in the header."""

    kind: Kind | None = None
    """Of a text in the person's role, where its words would mislead."""
    freeform: list[str] = []
    """The calls whose input is a plain text."""
    lineage: Lineage | None = None
    cwd: str = ""
    approval_mode: str = ""


class Message(Struct, rename="camel", gc=False):
    id: str | None = None
    timestamp: str = ""
    type: str = ""
    content: Content = None
    display_content: Content = None
    """What the person typed to start the turn, if that is not the content."""
    thoughts: list[Thought] | None = None
    tool_calls: list[ToolCall] | None = None
    tokens: Tokens | None = None
    model: str | None = None
    ctxladder: Own | None = None


class Patch(Message, rename="camel", gc=False):
    updates: list[Message] = []
    remove_ids: list[str] = []
    order_ids: list[str] = []


class Record(Message, rename="camel", gc=False):
    """A message, a header, a whole session of the older layout, or a change to any of them."""

    session_id: str = ""
    project_hash: str = ""
    kind: str = ""
    summary: str | None = None
    messages: list[Message] | None = None
    set: "Record | None" = field(name="$set", default=None)
    patch: Patch | None = field(name="$patch", default=None)
    rewind_to: str | None = field(name="$rewindTo", default=None)


DECODER = LineDecoder(Record, marks={"sessionId", "content", "$set", "$patch", "$rewindTo"})

SPOKEN_TYPES = ("user", "gemini")
NOTICE_TYPES = ("info", "warning", "error")
"""Shown to the person, and never sent."""
