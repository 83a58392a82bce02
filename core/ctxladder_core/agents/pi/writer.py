"""Writes a session that Pi resumes: one fresh linear chain, with nothing stale in it.

Every record is on the chain, since a last one that is not would empty the history. Every reply has a usage of
zero: the client crashes on none, and would compact on the source's.
"""

from collections.abc import Iterator
from itertools import groupby

import msgspec

from ctxladder_core.agents.kit.reader import image_data
from ctxladder_core.agents.kit.tools import parse_arguments
from ctxladder_core.agents.pi.records import FREEFORM_KEY, OWN_PROVIDER, OWN_SUMMARY, OWN_TYPE, VERSION, Guard, Origin
from ctxladder_core.agents.sink import History, NewSession
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.entry import CALL, IMAGE, OWN_OPENING, PROMPT, REPLY, SUMMARY, Entry
from ctxladder_core.records.decoding import Record

Item = tuple[Entry, str]

_NOTHING = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_NOTHING, "totalTokens": 0, "cost": {**_NOTHING, "total": 0}}


def records(session: NewSession, history: History, guard: Guard | None) -> Iterator[Record]:
    time = stamp(session.created_at)
    yield {"type": "session", "version": VERSION, "id": session.id, "timestamp": time, "cwd": session.cwd}
    parent = None
    for count, record in enumerate(_chain(session, history, guard), 1):
        own = f"{count:08x}"
        yield {"type": record["type"], "id": own, "parentId": parent, "timestamp": time, **record}
        parent = own


def _chain(session: NewSession, history: History, guard: Guard | None) -> Iterator[Record]:
    data = msgspec.to_builtins(Origin(session.lineage, guard=guard))
    origin = {"type": "custom", "customType": OWN_TYPE, "data": data}
    # First, for a reader of the head and for a fork from any point; and last, to show that no turn is running.
    yield origin
    yield {"type": "session_info", "name": session.lineage.title}
    if thinking := session.target.settings.get("thinking"):
        yield {"type": "thinking_level_change", "thinkingLevel": thinking}
    sent_at = int(session.created_at.timestamp() * 1000)
    tools: dict[str, str] = {}
    for count, (_, group) in enumerate(groupby(history, _message_key)):
        items = list(group)
        first, text = items[0]
        if first.kind in (REPLY, CALL):
            if count == 0:
                yield _note(OWN_OPENING, OWN_TYPE)
            tools = {entry.call_id: entry.tool for entry, _ in items}
            message = _assistant(items)
        elif first.call_id:
            message = _result(items, tools[first.call_id])
        elif first.kind in (PROMPT, IMAGE):
            message = {"role": "user", "content": [_block(first, text)]}
        else:
            yield _note(text, OWN_SUMMARY if first.kind is SUMMARY else OWN_TYPE)
            continue
        yield {"type": "message", "message": {**message, "timestamp": sent_at}}
    yield origin


def _message_key(item: Item) -> object:
    """Entries with one key, side by side, go in one record."""
    entry = item[0]
    return None if entry.kind in (REPLY, CALL) else entry.call_id or id(entry)


def _note(text: str, custom_type: str) -> Record:
    """The client sends it in the person's role, and does not show it as theirs."""
    return {"type": "custom_message", "customType": custom_type, "content": text, "display": True}


def _assistant(items: list[Item]) -> Record:
    return {
        "role": "assistant",
        "content": [_block(entry, text) for entry, text in items],
        **dict.fromkeys(("api", "provider", "model"), OWN_PROVIDER),
        "usage": _NO_USAGE,
        "stopReason": "toolUse" if any(entry.kind is CALL for entry, _ in items) else "stop",
    }


def _result(items: list[Item], tool: str) -> Record:
    result = items[0][0]
    # An API refuses an empty text, and an error that says nothing.
    content = [_block(entry, text) for entry, text in items if text.strip()]
    if result.failed and not content:
        content = [_block(result, "(no output)")]
    return {
        "role": "toolResult",
        "toolCallId": result.call_id,
        "toolName": tool,
        "content": content,
        "isError": result.failed,
    }


def _block(entry: Entry, text: str) -> Record:
    if entry.picture:
        return {"type": "image", "data": image_data(text), "mimeType": entry.picture.media_type}
    if entry.kind is not CALL:
        return {"type": "text", "text": text}
    call = {"type": "toolCall", "id": entry.call_id, "name": entry.tool}
    arguments = None if entry.freeform else parse_arguments(text)
    if arguments is None:
        return {**call, "arguments": {FREEFORM_KEY: text}, "ctxladderFreeform": True}
    return {**call, "arguments": arguments}
