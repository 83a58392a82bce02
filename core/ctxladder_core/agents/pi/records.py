"""The fields of a Pi session that we read. The decoder skips all others without building them."""

from typing import Any

from msgspec import Struct

from ctxladder_core.conversation.model import Lineage
from ctxladder_core.conversation.permissions import Permissions, Reach
from ctxladder_core.records.decoding import LineDecoder

VERSION = 3
THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
OWN_TYPE = "ctxladder"
"""The `customType` of our lineage and of our notes."""
OWN_SUMMARY = "ctxladder-summary"
OWN_PROVIDER = "ctxladder"
"""The provider of the replies that we write. No model wrote them as they stand."""


class Block(Struct, rename="camel", gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    arguments: Any = None
    data: str = ""
    mime_type: str = ""
    ctxladder_freeform: bool = False
    """The call's input is a plain text, which stands under `FREEFORM_KEY`."""


FREEFORM_KEY = "input"
Content = str | list[Block] | None


class Usage(Struct, rename="camel", gc=False):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int | None = None


class Tool(Struct, gc=False):
    name: str = ""


class Message(Struct, rename="camel", gc=False):
    role: str = ""
    content: Content = None
    provider: str = ""
    model: str = ""
    usage: Usage | None = None
    stop_reason: str = ""
    error_message: str | None = None
    tool_call_id: str = ""
    is_error: bool = False
    details: Any = None
    custom_type: str = ""
    command: str = ""
    output: str = ""
    exit_code: int | None = None
    cancelled: bool = False
    exclude_from_context: bool = False
    tools_added: list[Tool] | None = None
    tools_removed: list[Tool] | None = None


class Replacement(Struct, gc=False):
    content: Content = None


class GuardRule(Struct, gc=False):
    reach: Reach
    regex: str
    asks: bool


class Guard(Struct, gc=False):
    """What `guard.js` holds the session to."""

    permissions: Permissions
    rules: list[GuardRule] = []


class Origin(Struct, rename="camel", gc=False):
    """The `data` of our own `custom` record."""

    lineage: Lineage | None = None
    read_only: bool = False
    """Only in the exports of version 0.2, which had no guard."""
    guard: Guard | None = None


class Record(Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    parent_id: str | None = None
    timestamp: str = ""
    version: int = 1
    cwd: str = ""
    message: Message | None = None
    summary: str = ""
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    target_id: str = ""
    replacement: Replacement | None = None
    provider: str = ""
    model_id: str = ""
    thinking_level: str = ""
    name: str | None = None
    custom_type: str = ""
    content: Content = None


class OwnRecord(Struct, gc=False):
    """Extensions keep anything under `data`, so it is decoded only where the record is ours."""

    data: Origin | None = None


DECODER = LineDecoder(Record, marks={"parentId"})
OWN_DECODER = LineDecoder(OwnRecord)

RECORD_TYPES = frozenset({
    "branch_summary", "compaction", "context_edit", "custom", "custom_message", "label", "message", "model_change",
    "session", "session_info", "thinking_level_change", "usage",
})  # fmt: skip
ROLES = frozenset({"assistant", "bashExecution", "custom", "hookMessage", "system", "toolResult", "user"})
