"""Writes a session that Pi resumes: one fresh linear chain, with nothing stale in it.

Every record is on the chain, since a last one that is not would empty the history. Every reply has a usage of
zero: the client crashes on none, and would compact on the source's.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from ctxladder_core.agents.kit.reader import image_data
from ctxladder_core.agents.kit.writer import History, NewSession, Sent, input_object, messages_of
from ctxladder_core.agents.pi.records import OWN_PROVIDER, OWN_SUMMARY, OWN_TYPE, VERSION, Guard, Origin
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.entry import CALL, IMAGE, OWN_OPENING, PROMPT, REPLY, SUMMARY, Entry
from ctxladder_core.records.decoding import JsonObject

_NOTHING = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_NOTHING, "totalTokens": 0, "cost": {**_NOTHING, "total": 0}}


class PiSetup(Struct, frozen=True):
    thinking: str
    guard: Guard | None


def records(session: NewSession[PiSetup], history: History) -> Iterator[JsonObject]:
    time = stamp(session.created_at)
    yield {"type": "session", "version": VERSION, "id": session.id, "timestamp": time, "cwd": session.cwd}
    parent = None
    for count, record in enumerate(_chain(session, history), 1):
        own = f"{count:08x}"
        yield {"type": record["type"], "id": own, "parentId": parent, "timestamp": time, **record}
        parent = own


def _chain(session: NewSession[PiSetup], history: History) -> Iterator[JsonObject]:
    data = msgspec.to_builtins(Origin(session.lineage, guard=session.setup.guard))
    origin = {"type": "custom", "customType": OWN_TYPE, "data": data}
    # First, for a reader of the head and for a fork from any point; and last, to show that no turn is running.
    yield origin
    yield {"type": "session_info", "name": session.lineage.title}
    if thinking := session.setup.thinking:
        yield {"type": "thinking_level_change", "thinkingLevel": thinking}
    sent_at = int(session.created_at.timestamp() * 1000)
    tools: dict[str, str] = {}
    for count, items in enumerate(messages_of(history, shares_results=False)):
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


def _note(text: str, custom_type: str) -> JsonObject:
    """The client sends it in the person's role, and does not show it as theirs."""
    return {"type": "custom_message", "customType": custom_type, "content": text, "display": True}


def _assistant(items: list[Sent]) -> JsonObject:
    return {
        "role": "assistant",
        "content": [_block(entry, text) for entry, text in items],
        **dict.fromkeys(("api", "provider", "model"), OWN_PROVIDER),
        "usage": _NO_USAGE,
        "stopReason": "toolUse" if any(entry.kind is CALL for entry, _ in items) else "stop",
    }


def _result(items: list[Sent], tool: str) -> JsonObject:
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


def _block(entry: Entry, text: str) -> JsonObject:
    if entry.picture:
        return {"type": "image", "data": image_data(text), "mimeType": entry.picture.media_type}
    if entry.kind is not CALL:
        return {"type": "text", "text": text}
    arguments, is_wrapped = input_object(entry, text)
    call = {"type": "toolCall", "id": entry.call_id, "name": entry.tool, "arguments": arguments}
    return call | ({"ctxladderFreeform": True} if is_wrapped else {})
