"""The fields of a list of messages that survive redaction."""

from pathlib import Path

from ctxladder_core.agents.claude.redaction import BLOCK, BLOCK_TYPES
from ctxladder_core.agents.kit.redaction import (
    ARGUMENTS,
    ID,
    IMAGE_URL,
    MODEL,
    ROLE,
    TEXT,
    TOOL,
    AllowList,
    Fields,
    Rule,
    one_of,
)
from ctxladder_core.agents.messages.agent import DOCUMENTS, SENDERS

_FUNCTION: Fields = {"name": TOOL, "arguments": ARGUMENTS, "input": TEXT}
_BLOCK: dict[str, Rule | Fields] = {
    **BLOCK,
    "type": one_of(*BLOCK_TYPES, *DOCUMENTS, "image_url", "input_image"),
    "image_url": IMAGE_URL,
    "refusal": TEXT,
}
_BLOCK["content"] = _BLOCK

_MESSAGE: dict[str, Rule | Fields] = {
    "role": ROLE,
    "model": MODEL,
    "name": TOOL,
    "tool_call_id": ID,
    "tool_calls": {"id": ID, "type": one_of("function", "custom"), "function": _FUNCTION, "custom": _FUNCTION},
    "function_call": _FUNCTION,
    "reasoning_content": TEXT,
    "refusal": TEXT,
    **dict.fromkeys(("content", "system"), _BLOCK),
}
_MESSAGE["messages"] = _MESSAGE


def allow_list(path: Path) -> AllowList:
    return AllowList(_MESSAGE, SENDERS)
