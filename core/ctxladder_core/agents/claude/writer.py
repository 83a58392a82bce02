"""Writes a transcript that Claude Code resumes: one fresh linear chain, with nothing stale in it.

There is no `usage`, since the client would trust it and compact before the first turn; and no thinking,
since its signatures are bound to the history that we changed.
"""

import uuid
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import groupby

import msgspec

from ctxladder_core.agents.claude import notices, origins, plan_and_tasks
from ctxladder_core.agents.claude.pieces import FREEFORM_KEY
from ctxladder_core.agents.kit.reader import image_data
from ctxladder_core.agents.kit.tools import parse_arguments
from ctxladder_core.agents.sink import NewSession
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    MARKER,
    NOTE,
    OWN_OPENING,
    REPLY,
    RESULT,
    SUMMARY,
    Entry,
)
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.records.decoding import Record
from ctxladder_core.tokens.catalogue import LONG_WINDOW, Maker, maker_of

Item = tuple[Entry, str]


def records(session: NewSession, history: Iterable[Item]) -> Iterator[Record]:
    lineage = msgspec.to_builtins(session.lineage)
    parent = None
    for count, record in enumerate(_chain(session, history)):
        own = str(uuid.uuid4())
        # Version 2.1.76 orders records by their timestamps, and loses all but one of equal ones.
        moment = session.created_at + timedelta(milliseconds=count)
        place = {"sessionId": session.id, "cwd": session.cwd, "uuid": own, "timestamp": stamp(moment)}
        place |= plan_and_tasks.slug_field(session)
        # The first record has the lineage for a reader of the head; the last, to show that no turn is running.
        origin = {"ctxladder": lineage} if count == 0 or record.get("subtype") == "informational" else {}
        yield {"parentUuid": parent, "isSidechain": False, **record, **place, **origin}
        parent = own
    yield {"type": "custom-title", "customTitle": session.lineage.title, "sessionId": session.id}
    # The client restores these even if it is started without our command.
    if agent := session.target.settings.get("agent"):
        yield {"type": "agent-setting", "agentSetting": agent, "sessionId": session.id}
    if mode := session.target.settings.get("permission_mode"):
        yield {"type": "permission-mode", "permissionMode": mode, "sessionId": session.id}


def _chain(session: NewSession, history: Iterable[Item]) -> Iterator[Record]:
    model = session.target.model
    model = model if maker_of(model) is Maker.ANTHROPIC else None  # The client warns of an alias in a record.
    effort = {"effort": level} if (level := session.target.settings.get("effort")) else {}
    for count, (_, group) in enumerate(groupby(history, _message_key)):
        items = list(group)
        first = items[0][0]
        if count == 0 and first.kind is SUMMARY:
            yield {"type": "system", "subtype": "compact_boundary", "content": "Conversation compacted"}
        if first.kind not in (REPLY, CALL):
            yield _user(items)
            continue
        if count == 0:
            yield {"type": "user", "isMeta": True, "message": {"role": "user", "content": OWN_OPENING}}
        yield _assistant(items, model) | effort
    if model and model.endswith(LONG_WINDOW):
        yield _model_attachment(model)
    origin = f"Continued from {session.lineage.source_provider} session {session.lineage.source_id} by ctxladder."
    # Only our own reader takes the mode from this record, so that a further export is no stricter than this one.
    unrestricted = session.target.permissions is Permissions.UNRESTRICTED
    mode = {"permissionMode": "bypassPermissions"} if unrestricted else {}
    yield {"type": "system", "subtype": "informational", "level": "info", "content": origin, **mode}


def _message_key(item: Item) -> object:
    """Entries with one key, side by side, go in one record."""
    entry = item[0]
    if entry.kind in (REPLY, CALL):
        return "assistant"
    return "results" if entry.call_id else id(entry)


def _assistant(items: list[Item], model: str | None) -> Record:
    blocks: list[Record] = []
    wrapped = []
    for entry, text in items:
        if entry.kind is REPLY:
            blocks.append({"type": "text", "text": text})
        else:
            arguments = None if entry.freeform else parse_arguments(text)
            if arguments is None:
                arguments = {FREEFORM_KEY: text}
                wrapped.append(entry.call_id)
            blocks.append({"type": "tool_use", "id": entry.call_id, "name": entry.tool, "input": arguments})
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        **({"model": model.removesuffix(LONG_WINDOW)} if model else {}),
        "content": blocks,
        "stop_reason": "tool_use" if any(entry.kind is CALL for entry, _ in items) else "end_turn",
    }
    record = {"type": "assistant", "message": message, "ctxladder_freeform": wrapped}
    return record | ({"requestedModel": model} if model else {})


def _user(items: list[Item]) -> Record:
    entry, text = items[0]
    if entry.sender:
        return origins.record_of(entry.sender, text)
    content: str | list[Record]
    if entry.call_id:
        content = [_result(list(group)) for _, group in groupby(items, lambda item: item[0].call_id)]
    else:
        content = [_part(entry, text)] if entry.kind is IMAGE else text
    record: Record = {"type": "user", "message": {"role": "user", "content": content}}
    if entry.kind in (SUMMARY, MARKER):
        record["isCompactSummary"] = True
    elif entry.kind is NOTE and not entry.call_id and notices.user_kind(text, by_client=False) is not NOTE:
        record["isMeta"] = record["ctxladder_note"] = True
    return record


def _result(items: list[Item]) -> Record:
    entry, text = items[0]
    assert entry.kind is RESULT
    content: str | list[Record] = text
    if len(items) > 1:
        content = [_part(part, body) for part, body in items if body.strip()]
    elif not text.strip():
        content = "(no output)" if entry.failed else ""
    return {"type": "tool_result", "tool_use_id": entry.call_id, "content": content, "is_error": entry.failed}


def _part(entry: Entry, body: str) -> Record:
    if not entry.picture:
        return {"type": "text", "text": body}
    source = {"type": "base64", "media_type": entry.picture.media_type, "data": image_data(body)}
    return {"type": "document" if entry.picture.pages else "image", "source": source}


def _model_attachment(model: str) -> Record:
    """The client restores a 1M window only from a whole attachment of this form."""
    identity = {"modelId": model, "marketingName": model, "knowledgeCutoff": None}
    return {
        "type": "attachment",
        "attachment": {"type": "model", "identity": identity, "text": f"Model: {model}"},
    }
