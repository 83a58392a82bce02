"""The fields of a Codex rollout that we read. The decoder skips all others without building them."""

from typing import Any

from msgspec import Struct, field

from ctxladder_core.conversation.model import Lineage
from ctxladder_core.records.decoding import LineDecoder


class Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    image_url: str | None = None
    encrypted_content: str | None = None


class Labels(Struct, gc=False):
    content_item_kinds: list[str] | None = None


class Usage(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_output_tokens: int | None = None


class TokenInfo(Struct, gc=False):
    last_token_usage: Usage | None = None
    model_context_window: int | None = None


class RateWindow(Struct, gc=False):
    used_percent: float = 0
    window_minutes: int | None = None
    resets_at: float | str | None = None
    resets_in_seconds: float | None = None


class RateLimits(Struct, gc=False):
    primary: RateWindow | None = None
    secondary: RateWindow | None = None


class HistoryBase(Struct, gc=False):
    thread_id: str = ""
    end_ordinal_exclusive: int | None = None
    end_byte_offset: int | None = None


class Completed(Struct, gc=False):
    exit_code: int | None = None


class Git(Struct, gc=False):
    branch: str | None = None


class Payload(Struct, gc=False):
    """An item, an event or a header. They share one struct, so that a line is decoded in one pass."""

    type: str = ""
    # Items
    role: str = ""
    phase: str | None = None
    content: list[Part | str] | str | None = None
    labels: Labels | None = field(default=None, name="internal_chat_message_metadata_passthrough")
    summary: list[Part | str] | str | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    # Events
    info: TokenInfo | None = None
    rate_limits: RateLimits | None = None
    model_context_window: int | None = None
    message: Any = None
    error: Any = None
    codex_error_info: Any = None
    num_turns: int = 0
    thread_name: str | None = None
    item: Completed | None = None
    # Compactions and headers
    replacement_history: "list[Payload] | None" = None
    id: str | None = None
    git: Git | None = None
    source: Any = None
    history_base: HistoryBase | None = None
    ctxladder: Lineage | None = None
    record_type: str | None = None
    # Settings
    thread_settings: "Payload | None" = None
    cwd: str | None = None
    model: str | None = None
    model_provider: str | None = None
    model_provider_id: str | None = None
    multi_agent_version: str | None = None
    approval_policy: Any = None
    sandbox_policy: Any = None
    approvals_reviewer: Any = None
    permission_profile: Any = None
    effort: Any = None
    reasoning_effort: Any = None
    collaboration_mode: Any = None
    ctxladder_asks: bool = False
    """Ours: read-only, with approval on request, stands for a source that asked before every change."""
    ctxladder_any_model: bool = False
    """Ours: the model is named only because the record has to name one."""


class Record(Struct, gc=False):
    type: str = ""
    timestamp: str = ""
    ordinal: int | None = None
    payload: Payload | None = None
    failed: bool | None = field(default=None, name="ctxladder_failed")
    """Ours. Codex has no error flag, and this keeps one through an export."""
    is_note: bool = field(default=False, name="ctxladder_note")
    """Ours: a user message that the person did not type."""


DECODER = LineDecoder(Record, marks={"payload"})
BARE_DECODER = LineDecoder(Payload)
"""The oldest rollouts have no envelope."""

BOOKKEEPING = frozenset({
    "dynamic_tools_updated", "inter_agent_communication", "inter_agent_communication_metadata", "realtime_item",
    "retained_context", "security_risk_score", "token_usage_record", "world_state",
})  # fmt: skip
RECORD_TYPES = BOOKKEEPING | {"session_meta", "response_item", "event_msg", "compacted", "turn_context"}
