"""The fields of a Gemini CLI session that survive redaction."""

from pathlib import Path

from ctxladder_core.agents.gemini.records import (
    API_ERROR,
    CANCELLED,
    COMPACTION_FAILED,
    CONTEXT,
    FILLERS,
    GUARD,
    INJECTED,
    MODES,
    NOTICE_TYPES,
    REFERENCED_FILES,
    SPOKEN_TYPES,
    STEERING,
    SWITCH,
)
from ctxladder_core.agents.gemini.tools import DECLINED, IN_BACKGROUND, GeminiTools
from ctxladder_core.agents.kit.redaction import (
    ERROR,
    FOLDER,
    ID,
    IMAGE_DATA,
    LINEAGE,
    MODEL,
    NUMBER,
    TEXT,
    TIME,
    TOOL,
    AllowList,
    Fields,
    Redactor,
    Rule,
    each,
    for_text,
    one_of,
)


def _call_id(redactor: Redactor, stored: str) -> str:
    """The tool's name stays in front of it."""
    tool, mark, call_id = stored.rpartition("__")
    return f"{TOOL(redactor, tool)}{mark}{redactor.name(call_id)}" if mark else redactor.name(stored)


_INPUT: Fields = dict.fromkeys((*GeminiTools.subject_keys, "input", "content", "old_string", "new_string"), TEXT)
_CALL: Fields = {"id": for_text(_call_id), "name": TOOL, "args": _INPUT}
_PART: dict[str, Rule | Fields] = {
    **dict.fromkeys(("text", "thoughtSignature"), TEXT),
    "thought": NUMBER,
    "inlineData": {
        "mimeType": one_of("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"),
        "data": IMAGE_DATA,
    },
    "functionCall": _CALL,
}
_PART["functionResponse"] = {**_CALL, "response": dict.fromkeys(("output", "error"), TEXT), "parts": _PART}
_FIELDS: Fields = {
    "id": ID,
    "timestamp": TIME,
    "type": one_of(*SPOKEN_TYPES, *NOTICE_TYPES),
    **dict.fromkeys(("content", "displayContent"), _PART),
    "thoughts": dict.fromkeys(("subject", "description"), TEXT),
    "toolCalls": {**_CALL, "result": _PART},
    "tokens": dict.fromkeys(("input", "output", "cached", "thoughts", "tool", "total"), NUMBER),
    "model": MODEL,
    "ctxladder": {
        "kind": one_of("prompt", "note", "summary"),
        "freeform": each(ID),
        "lineage": LINEAGE,
        "cwd": FOLDER,
        "approvalMode": one_of(*MODES),
    },
}
_HEADER: Fields = {
    **dict.fromkeys(("sessionId", "projectHash"), ID),
    **dict.fromkeys(("startTime", "lastUpdated"), TIME),
    "kind": one_of("main", "subagent"),
    "summary": TEXT,
}


def _with_message(fields: Fields) -> Rule:
    """The rule for an object that has `fields`, and may be a message. Only an error keeps an error's words."""

    def rule(redactor: Redactor, value: object) -> object:
        is_error = isinstance(value, dict) and value.get("type") == "error"
        return redactor.apply({**fields, **_FIELDS, **({"content": ERROR} if is_error else {})}, value)

    return rule


_SESSION: Fields = {**_HEADER, "messages": each(_with_message({}))}
_RECORD: Fields = {
    **_SESSION,
    "$set": _SESSION,
    "$patch": {**_FIELDS, "updates": _FIELDS, "removeIds": each(ID), "orderIds": each(ID)},
    "$rewindTo": ID,
}
_PHRASES = (
    *CONTEXT, *FILLERS, *INJECTED, GUARD, CANCELLED, API_ERROR, COMPACTION_FAILED, *DECLINED, *IN_BACKGROUND,
    REFERENCED_FILES, *STEERING,
    "<untrusted_context>\nOutput: ", "\n</untrusted_context>", "\nProcess Group PGID: ", "\nSignal: ",
)  # fmt: skip
_PATTERNS = (r"\A[/?]", r"\nExit Code: \d{1,3}(?=\n)", SWITCH)


def allow_list(path: Path) -> AllowList:
    return AllowList(_with_message(_RECORD), _PHRASES, _PATTERNS)
