"""Writes a session that Gemini CLI resumes: each message once, as the API takes it, with no usage figures."""

import os
import uuid
from collections.abc import Iterator
from itertools import chain, groupby, pairwise

import msgspec

from ctxladder_core.agents.gemini import notices
from ctxladder_core.agents.gemini.home import project_hash
from ctxladder_core.agents.gemini.records import FREEFORM_KEY, Own
from ctxladder_core.agents.gemini.tools import shell_failed
from ctxladder_core.agents.kit.reader import image_data
from ctxladder_core.agents.kit.tools import parse_arguments
from ctxladder_core.agents.sink import History, NewSession
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.entry import CALL, OWN_OPENING, REPLY, RESULT, Entry
from ctxladder_core.records.decoding import Record

Item = tuple[Entry, str]

_NOTHING_SHOWN = " "
"""With no `displayContent`, the client's screen shows `[Function Call: …]` for each part that is no text."""


def records(session: NewSession, history: History, approval_mode: str) -> Iterator[Record]:
    time = stamp(session.created_at)  # The client deletes a session whose dates are old.
    header = {"sessionId": session.id, "projectHash": project_hash(os.path.realpath(session.cwd))}
    yield {**header, "startTime": time, "lastUpdated": time, "kind": "main", "summary": session.lineage.title}
    origin = msgspec.to_builtins(Own(lineage=session.lineage, cwd=session.cwd, approval_mode=approval_mode))
    for count, (message, following) in enumerate(pairwise(chain(_messages(history), [{}]))):
        # The first has the lineage for a reader of the head; the last, to show that no turn is running.
        if count == 0 or not following:
            message["ctxladder"] = message.get("ctxladder", {}) | origin
        yield {"id": str(uuid.uuid4()), "timestamp": time, **message}


def _messages(history: History) -> Iterator[Record]:
    groups = (list(group) for _, group in groupby(history, _message_key))
    tools: dict[str, str] = {}
    for count, (items, following) in enumerate(pairwise(chain(groups, [[]]))):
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


def _message_key(item: Item) -> object:
    """Entries with one key, side by side, go in one message."""
    entry = item[0]
    if entry.kind in (REPLY, CALL):
        return "gemini"
    return "results" if entry.call_id else id(entry)


def _reply(items: list[Item], failed: set[str]) -> Record:
    """The client sends `content`, and shows the rest."""
    parts: list[Record] = []
    shown: list[Record] = []
    freeform = []
    for entry, text in items:
        if entry.kind is REPLY:
            parts.append({"text": text})
            continue
        arguments = None if entry.freeform else parse_arguments(text)
        if arguments is None:
            arguments = {FREEFORM_KEY: text}
            freeform.append(entry.call_id)
        call = {"id": f"{entry.tool}__{entry.call_id}", "name": entry.tool, "args": arguments}
        parts.append({"functionCall": call})
        shown.append(
            {**call, "status": "error" if entry.call_id in failed else "success", "description": entry.subject}
        )
    own = {"ctxladder": msgspec.to_builtins(Own(freeform=freeform))} if freeform else {}
    said = "\n\n".join(text for entry, text in items if entry.kind is REPLY)
    display = {"displayContent": said or _NOTHING_SHOWN, "toolCalls": shown} if shown else {}
    return {"type": "gemini", "content": parts, **display, **own}


def _answer(entry: Entry, text: str, tool: str) -> Record:
    if entry.kind is not RESULT:
        return _part(entry, text)
    key = "error" if entry.failed and not shell_failed(tool, text) else "output"
    return {"functionResponse": {"id": f"{tool}__{entry.call_id}", "name": tool, "response": {key: text}}}


def _said(entry: Entry, text: str) -> Record:
    # JavaScript trims a byte-order mark too.
    guard = [{"text": notices.GUARD}] if text.replace("\ufeff", " ").lstrip().startswith(notices.DROPPED) else []
    is_plain = entry.picture or notices.user_kind(text) is entry.kind
    own = {} if is_plain else {"ctxladder": msgspec.to_builtins(Own(entry.kind))}
    return {"type": "user", "content": [*guard, _part(entry, text)], **own}


def _part(entry: Entry, text: str) -> Record:
    if not entry.picture:
        return {"text": text}
    return {"inlineData": {"mimeType": entry.picture.media_type, "data": image_data(text)}}
