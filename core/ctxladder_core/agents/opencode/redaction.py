"""The fields of a session that survive redaction. One in the database is copied in the form that the client exports."""

import base64
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxladder_core.agents.kit.reader import OBJECTIVE_TAGS
from ctxladder_core.agents.kit.redaction import (
    ERROR,
    FOLDER,
    ID,
    IMAGE_DATA,
    IMAGE_URL,
    INPUT,
    LINEAGE,
    MODEL,
    NUMBER,
    ROLE,
    TEXT,
    TOOL,
    VERSION,
    AllowList,
    Fields,
    Redactor,
    for_text,
    one_of,
    only,
)
from ctxladder_core.agents.kit.tools import toolbox_of
from ctxladder_core.agents.opencode import tools, v1, v2
from ctxladder_core.agents.opencode.database import Rows, as_exported
from ctxladder_core.agents.opencode.permissions import ACTIONS, BUILT_IN_AGENTS, EFFECTS, V1_ACTIONS
from ctxladder_core.agents.opencode.reader import UNTITLED
from ctxladder_core.agents.opencode.records import (
    CALLS_FOLLOW,
    GOAL_SET,
    NAME,
    OWN_PROVIDER,
    PLAN_REMINDERS,
    SENDERS,
    SOURCES,
)
from ctxladder_core.base.files import new_file
from ctxladder_core.conversation.model import Findings

_TYPES = one_of(
    *v1.UNSENT_PARTS, "text", "reasoning", "file", "tool", "compaction", "subtask", "user", "assistant", "idle",
    "synthetic", "system", "skill", "shell", "agent-switched", "model-switched", "location-switched",
)  # fmt: skip
_PROVIDER = one_of(OWN_PROVIDER, "anthropic", "openai", "google", "opencode", "openrouter", "github-copilot")
_MODEL: Fields = {"providerID": _PROVIDER, "id": MODEL, "modelID": MODEL}
_AGENT = one_of(*BUILT_IN_AGENTS)
_TIMES: Fields = dict.fromkeys(("created", "completed", "compacted"), NUMBER)
_MEDIA_TYPE = one_of("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf", *v2.TEXT_FILES)
_SECONDS = only(lambda value: isinstance(value, str) and re.fullmatch(r"\d{1,10}(?:\.\d{1,3})?", value))
_RULE: Fields = {
    **dict.fromkeys(("permission", "action", "effect"), one_of("*", *ACTIONS, *V1_ACTIONS.values(), *EFFECTS)),
    **dict.fromkeys(("pattern", "resource"), one_of("*")),
}
_METADATA: Fields = {
    **dict.fromkeys(("exit", "interrupted", "background"), NUMBER),
    **dict.fromkeys(("recent", "output"), TEXT),
    "keepID": ID,
    "source": one_of(*SOURCES),
    "ctxladder": dict.fromkeys(("summary", "freeform", "failed"), NUMBER),
}
_FILE: Fields = {"type": _TYPES, "mime": _MEDIA_TYPE, "text": TEXT, "name": TEXT, "url": IMAGE_URL, "uri": IMAGE_URL}
_ERROR_TYPES = (v2.TOOL_ERROR, v2.ABORTED, v2.RATE_LIMIT, *v2.QUOTA_ERRORS, "permission.rejected")
_ERROR: Fields = {
    "name": for_text(lambda redactor, name: name if name == v1.ABORTED else redactor.error(name)),
    "type": for_text(lambda redactor, name: name if name in _ERROR_TYPES else redactor.error(name)),
    "message": ERROR,
    "response": {"body": ERROR},
    **dict.fromkeys(("status", "retryAfterMs"), NUMBER),
    "data": {
        **dict.fromkeys(("message", "responseBody"), ERROR),
        "statusCode": NUMBER,
        "responseHeaders": dict.fromkeys(("retry-after", "retry-after-ms"), _SECONDS),
    },
}


def _file(redactor: Redactor, file: Any) -> Any:
    """A text, an image or another file; or a list of them."""
    if isinstance(file, list):
        return [_file(redactor, each) for each in file if not isinstance(each, list)]
    is_text = isinstance(file, dict) and str(file.get("mime")) in v2.TEXT_FILES
    encoded = dict.fromkeys(("data", "uri"), for_text(_encoded_text)) if is_text else {"data": IMAGE_DATA}
    return redactor.apply({**_FILE, **encoded}, file)


def _encoded_text(redactor: Redactor, data: str) -> str:
    with suppress(ValueError):
        text = base64.b64decode(data.rpartition(",")[2]).decode(errors="replace")
        return ("data:;base64," if "," in data else "") + base64.b64encode(redactor.text(text).encode()).decode()
    return redactor.text(data)


_PART: Fields = {
    "type": _TYPES,
    **dict.fromkeys(("id", "callID", "tail_start_id"), ID),
    **dict.fromkeys(("tool", "name"), TOOL),
    **dict.fromkeys(("synthetic", "ignored"), NUMBER),
    "text": TEXT,
    "mime": _MEDIA_TYPE,
    "url": IMAGE_URL,
    "metadata": _METADATA,
    "state": {
        "status": one_of("pending", "streaming", "running", "completed", "error"),
        "input": {**INPUT, "filePath": TEXT, "patchText": TEXT},
        "output": TEXT,
        "error": {"type": _ERROR["type"], "message": TEXT},
        **dict.fromkeys(("content", "attachments"), _file),
        "metadata": _METADATA,
        "time": _TIMES,
    },
}
_MESSAGE: Fields = {
    **dict.fromkeys(("id", "parentID"), ID),
    **dict.fromkeys(("text", "command"), TEXT),
    "providerID": _PROVIDER,
    "modelID": MODEL,
    "role": ROLE,
    "type": _TYPES,
    "time": _TIMES,
    "agent": _AGENT,
    "model": _MODEL,
    "summary": only(lambda value: value is True),
    "finish": one_of(*CALLS_FOLLOW, "stop", "length", "error"),
    "tokens": {
        **dict.fromkeys(("input", "output", "reasoning", "total"), NUMBER),
        "cache": dict.fromkeys(("read", "write"), NUMBER),
    },
    "error": _ERROR,
    "retry": {"error": _ERROR},
    "status": one_of("running", "completed", "failed"),
    "outcome": one_of("succeeded", "failed", "interrupted"),
    "metadata": _METADATA,
    "native": {"messages": TEXT},
    "output": {"output": TEXT},
    "location": {"directory": FOLDER},
    **dict.fromkeys(("files", "skills"), _file),
    "content": _PART,
}
_INFO: Fields = {
    **dict.fromkeys(("id", "parentID"), ID),
    "title": only(lambda value: isinstance(value, str) and re.fullmatch(UNTITLED, value)),
    "directory": FOLDER,
    "location": {"directory": FOLDER},
    "version": VERSION,
    "agent": _AGENT,
    "model": _MODEL,
    **dict.fromkeys(("permission", "permissions"), _RULE),
    "revert": dict.fromkeys(("messageID", "partID"), ID),
    "time": _TIMES,
    "metadata": {"ctxladder": LINEAGE},
}
_EITHER_MESSAGE: Fields = {**_MESSAGE, "info": _MESSAGE, "parts": _PART}


def allow_list(path: Path) -> AllowList:
    return AllowList(
        {"info": _INFO, "messages": _EITHER_MESSAGE},
        (*PLAN_REMINDERS, *SENDERS, GOAL_SET, *OBJECTIVE_TAGS, *v2.INLINED_FILE, *tools.DECLINED, *tools.DENIED),
        (tools.EXIT_NOTICE,),
    )


def redact_rows(rows: Rows, out: Path) -> list[Path]:
    redactor = Redactor(allow_list(out), toolbox_of(NAME).names)
    with new_file(out) as file:
        file.write(f'{{"info":{json.dumps(redactor.apply(_INFO, rows.info(Findings())))},"messages":['.encode())
        for count, message in enumerate(as_exported(rows)):
            file.write(f"{',' if count else ''}\n{json.dumps(redactor.apply(_EITHER_MESSAGE, message))}".encode())
        file.write(b"\n]}\n")
    return [out]
