"""The fields of a Pi session that survive redaction."""

from pathlib import Path

from ctxladder_core.agents.kit.redaction import (
    ERROR,
    FOLDER,
    ID,
    IMAGE_DATA,
    INPUT,
    LINEAGE,
    MODEL,
    NUMBER,
    PERMISSIONS,
    TEXT,
    TIME,
    TOOL,
    AllowList,
    Fields,
    one_of,
)
from ctxladder_core.agents.pi import records
from ctxladder_core.agents.pi.records import OWN_PROVIDER, OWN_SUMMARY, OWN_TYPE, RECORD_TYPES, ROLES

_BLOCK: Fields = {
    "type": one_of("text", "thinking", "toolCall", "image"),
    **dict.fromkeys(("text", "thinking"), TEXT),
    "id": ID,
    "name": TOOL,
    "arguments": {**INPUT, **dict.fromkeys(("content", "oldText", "newText"), TEXT)}
    | {"edits": dict.fromkeys(("oldText", "newText"), TEXT)},
    "ctxladderFreeform": NUMBER,
    "data": IMAGE_DATA,
    "mimeType": one_of("image/png", "image/jpeg", "image/gif", "image/webp"),
}
_PROVIDER = one_of(OWN_PROVIDER, "anthropic", "google", "openai", "openai-codex")
_MESSAGE: Fields = {
    "role": one_of(*ROLES),
    "content": _BLOCK,
    "provider": _PROVIDER,
    "model": MODEL,
    "usage": dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "reasoning", "totalTokens"), NUMBER),
    "stopReason": one_of("stop", "length", "toolUse", "error", "aborted"),
    "errorMessage": ERROR,
    "toolCallId": ID,
    "toolName": TOOL,
    **dict.fromkeys(("command", "output"), TEXT),
    **dict.fromkeys(("isError", "exitCode", "cancelled", "excludeFromContext", "timestamp"), NUMBER),
    **{key: {"name": TOOL} for key in ("toolsAdded", "toolsRemoved")},
}
_RECORD: Fields = {
    "type": one_of(*RECORD_TYPES),
    **dict.fromkeys(("id", "parentId", "firstKeptEntryId", "targetId"), ID),
    **dict.fromkeys(("version", "firstKeptEntryIndex", "tokensBefore", "display"), NUMBER),
    **dict.fromkeys(("summary", "name"), TEXT),
    "timestamp": TIME,
    "cwd": FOLDER,
    "message": _MESSAGE,
    "replacement": {"content": _BLOCK},
    "provider": _PROVIDER,
    "modelId": MODEL,
    "customType": one_of(OWN_TYPE, OWN_SUMMARY),
    "content": _BLOCK,
    "data": {"lineage": LINEAGE, "readOnly": NUMBER, "guard": {"permissions": PERMISSIONS}},
}
_PHRASES = (
    records.SKILL_OPENING, records.SKILL_LOCATION, records.SKILL_CLOSING, records.FILE_OPENING, records.FILE_CLOSING,
)  # fmt: skip
_PATTERNS = (r"Command exited with code \d{1,3}\Z",)


def allow_list(path: Path) -> AllowList:
    return AllowList(_RECORD, _PHRASES, _PATTERNS)
