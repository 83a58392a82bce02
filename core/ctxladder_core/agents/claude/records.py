"""The fields of a Claude Code transcript that we read. The decoder skips all others without building them."""

from typing import Any

from msgspec import Struct, field

from ctxladder_core.conversation.model import Lineage
from ctxladder_core.records.decoding import LineDecoder


class Source(Struct, gc=False):
    type: str = ""
    media_type: str = ""
    data: str = ""
    url: str = ""


class Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    signature: str | None = None
    data: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    tool_name: str = ""
    content: "str | list[Block | str] | Block | None" = None
    is_error: bool | None = None
    source: Source | str | None = None


class Usage(Struct, gc=False):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None
    type: str = ""
    iterations: "list[Usage] | None" = None

    @property
    def last_request(self) -> "Usage":
        """A reply that took several requests, as with an advisor, has their sum at the top."""
        return next((each for each in reversed(self.iterations or ()) if each.type == "message" and each.input), self)

    @property
    def input(self) -> int:
        cached = (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)
        return (self.input_tokens or 0) + cached


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block | str] | Block | None = None
    stop_reason: str | None = "end_turn"
    usage: Usage | None = None


class Segment(Struct, rename="camel", gc=False):
    head_uuid: str = ""
    tail_uuid: str = ""


class Preserved(Struct, gc=False):
    uuids: list[str] = []


class CompactMetadata(Struct, rename="camel", gc=False):
    preserved_segment: Segment | None = None
    preserved_messages: Preserved | None = None


class Worktree(Struct, rename="camel", gc=False):
    worktree_path: str = ""
    original_cwd: str = ""


class Record(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    timestamp: str = ""
    session_id: str = ""
    agent_id: str | None = None
    slug: str | None = None
    cwd: str = ""
    git_branch: str | None = None
    permission_mode: str | None = None
    agent_setting: str = ""
    effort: Any = None
    is_sidechain: bool = False
    is_meta: bool | None = None
    is_compact_summary: bool = False
    is_api_error_message: bool = False
    api_error_status: int | None = None
    api_error_is_transient: bool | None = None
    error: Any = None
    origin: Any = None
    prompt_source: str | None = None
    plan_content: Any = None
    message: Message | str | None = None
    requested_model: str | None = None
    content: Any = None
    attachment: dict[str, Any] | None = None
    rendered: Any = None
    compact_metadata: CompactMetadata | None = None
    leaf_uuid: str | None = None
    custom_title: str = ""
    ai_title: str = ""
    summary: str = ""
    relocated_cwd: str = ""
    worktree_session: Worktree | None = None
    ctxladder: Lineage | None = None
    freeform_calls: list[str] | None = field(default=None, name="ctxladder_freeform")
    """Ours: the calls whose input is a plain text, which the API accepts only inside an object."""
    is_note: bool = field(default=False, name="ctxladder_note")
    """Ours: a note that has no sender."""


DECODER = LineDecoder(Record, marks={"parentUuid", "sessionId", "leafUuid"})

CHAIN_TYPES = frozenset({"user", "assistant", "attachment", "system", "progress"})
SIDE_TYPES = frozenset({
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request", "api-request-blob",
    "api-request-route", "api-request-shape", "atis-latch", "attribution-snapshot", "bridge-session",
    "call-started", "cost-state", "custom-title", "file-history-delta", "file-history-snapshot", "frame-link",
    "last-prompt", "mode", "permission-mode", "pr-link", "queue-operation", "relocated", "result", "started",
    "summary", "tag", "tools-used", "worktree-state",
})  # fmt: skip
"""Bookkeeping, outside the chain."""
