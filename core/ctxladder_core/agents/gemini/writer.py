"""Writes a session that Gemini CLI resumes: each message once, as the API takes it, with no usage figures."""

import os
import uuid
from collections.abc import Iterator
from itertools import chain, pairwise

import msgspec
from msgspec import Struct

from ctxladder_core.agents.gemini.config import project_hash
from ctxladder_core.agents.gemini.records import DROPPED, GUARD, Own, user_kind
from ctxladder_core.agents.gemini.tools import shell_failed
from ctxladder_core.agents.kit.reader import image_data
from ctxladder_core.agents.kit.writer import History, NewSession, Sent, input_object, messages_of
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.entry import CALL, OWN_OPENING, REPLY, RESULT, Entry
from ctxladder_core.records.decoding import JsonObject

_NOTHING_SHOWN = " "
"""With no `displayContent`, the client's screen shows `[Function Call: …]` for each part that is no text."""


class GeminiSetup(Struct, frozen=True):
    approval_mode: str
    policy: str
    """The text of a policy file, if it needs one."""


def records(session: NewSession[GeminiSetup], history: History) -> Iterator[JsonObject]:
    time = stamp(session.created_at)  # The client deletes a session whose dates are old.
    header = {"sessionId": session.id, "projectHash": project_hash(os.path.realpath(session.cwd))}
    yield {**header, "startTime": time, "lastUpdated": time, "kind": "main", "summary": session.lineage.title}
    origin = msgspec.to_builtins(
        Own(lineage=session.lineage, cwd=session.cwd, approval_mode=session.setup.approval_mode)
    )
    for count, (message, following) in enumerate(pairwise(chain(_messages(history), [{}]))):
        # The first has the lineage for a reader of the head; the last, to show that no turn is running.
        if count == 0 or not following:
            message["ctxladder"] = message.get("ctxladder", {}) | origin
        yield {"id": str(uuid.uuid4()), "timestamp": time, **message}


def _messages(history: History) -> Iterator[JsonObject]:
    tools: dict[str, str] = {}
    for count, (items, following) in enumerate(pairwise(chain(messages_of(history, shares_results=True), [[]]))):
        first, text = items[0]
        if first.kind in (REPLY, CALL):
            if count == 0:
                yield {"type": "user", "content": [{"text": OWN_OPENING}]}
            tools = {entry.call_id: entry.tool for entry, _ in items}
            yield _reply(items, {entry.call_id for entry, _ in following if entry.failed})
        elif first.call_id:
            parts = [_answer(entry, body, tools[entry.call_id]) for entry, body in items]
            yield {"type": "user", "content": parts, "displayContent": _NOTHING_SHOWN}
        else:
            yield _said(first, text)


def _reply(items: list[Sent], failed: set[str]) -> JsonObject:
    """The client sends `content`, and shows the rest."""
    parts: list[JsonObject] = []
    shown: list[JsonObject] = []
    freeform = []
    for entry, text in items:
        if entry.kind is REPLY:
            parts.append({"text": text})
            continue
        arguments, is_wrapped = input_object(entry, text)
        freeform += [entry.call_id] if is_wrapped else []
        call = {"id": f"{entry.tool}__{entry.call_id}", "name": entry.tool, "args": arguments}
        parts.append({"functionCall": call})
        shown.append(
            {**call, "status": "error" if entry.call_id in failed else "success", "description": entry.subject}
        )
    own = {"ctxladder": msgspec.to_builtins(Own(freeform=freeform))} if freeform else {}
    said = "\n\n".join(text for entry, text in items if entry.kind is REPLY)
    display = {"displayContent": said or _NOTHING_SHOWN, "toolCalls": shown} if shown else {}
    return {"type": "gemini", "content": parts, **display, **own}


def _answer(entry: Entry, text: str, tool: str) -> JsonObject:
    if entry.kind is not RESULT:
        return _part(entry, text)
    key = "error" if entry.failed and not shell_failed(tool, text) else "output"
    return {"functionResponse": {"id": f"{tool}__{entry.call_id}", "name": tool, "response": {key: text}}}


def _said(entry: Entry, text: str) -> JsonObject:
    # JavaScript trims a byte-order mark too.
    guard = [{"text": GUARD}] if text.replace("\ufeff", " ").lstrip().startswith(DROPPED) else []
    is_plain = entry.picture or user_kind(text) is entry.kind
    own = {} if is_plain else {"ctxladder": msgspec.to_builtins(Own(entry.kind))}
    return {"type": "user", "content": [*guard, _part(entry, text)], **own}


def _part(entry: Entry, text: str) -> JsonObject:
    if not entry.picture:
        return {"text": text}
    return {"inlineData": {"mimeType": entry.picture.media_type, "data": image_data(text)}}
