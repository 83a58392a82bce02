"""Splits one record into the pieces that become entries. Reading and fetching a body both go through here.

A patch does not say whose message it changes, so a piece depends on its part alone, and a text is a reply until
the reader knows better.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents.gemini import notices
from ctxladder_core.agents.gemini.records import (
    FREEFORM_KEY,
    Blob,
    Content,
    FunctionCall,
    FunctionResponse,
    Message,
    Part,
    Record,
    ToolCall,
)
from ctxladder_core.agents.gemini.tools import shell_failed
from ctxladder_core.agents.kit.reader import data_url
from ctxladder_core.conversation.entry import CALL, IMAGE, NOTE, OPAQUE, PROMPT, REASONING, REPLY, RESULT, Kind
from ctxladder_core.records.decoding import WholeLine, compact_json


class Piece(Struct, gc=False):
    kind: Kind
    text: str
    call_id: str = ""
    tool: str = ""
    arguments: Any = None
    failed: bool = False
    media_type: str = ""
    """Of a file that is no image."""
    sender: str = ""
    slot: int = 0


class Pieces(Struct, gc=False):
    """Those of one message."""

    message: Message
    content: list[Piece]
    beside: list[Piece]
    """The thoughts and calls that are kept beside the content."""
    results: list[Piece]
    """Those that are kept with the calls."""


def pieces_of(record: Record, raw: bytes) -> list[Pieces]:
    """The pieces of each message that a record holds or changes."""
    if record.patch:
        messages = [record.patch, *record.patch.updates] if record.patch.id else record.patch.updates
    else:
        messages = [record] if record.id else (record.set or record).messages or []
    # We cannot tell which fields of an unknown part matter, so its body is its line, unless others share that.
    split = [_message(message, WholeLine(raw if len(messages) == 1 else b"")) for message in messages]
    for slot, piece in enumerate(in_order(split)):
        piece.slot = slot
    return split


def in_order(split: list[Pieces]) -> list[Piece]:
    return [piece for each in split for piece in each.content + each.beside + each.results]


def _message(message: Message, line: WholeLine) -> Pieces:
    freeform = message.ctxladder.freeform if message.ctxladder else []
    beside = [
        Piece(REASONING, f"**{each.subject}** {each.description}" if each.subject else each.description)
        for each in message.thoughts or ()
    ]
    results: list[Piece] = []
    for call in message.tool_calls or ():
        beside.append(_call(call, freeform))
        results += _results(call, line)
    content = _content(message.content, line, freeform)
    return Pieces(message, _with_typed_words(message, content) if message.type == "user" else content, beside, results)


def typed_for(message: Message) -> str | None:
    """What started the turn of a message whose content is something else. Empty, if that was no text."""
    if message.display_content is None:
        return None
    return "".join(piece.text for piece in _content(message.display_content, WholeLine(b""), []) if piece.kind is REPLY)


def _with_typed_words(message: Message, pieces: list[Piece]) -> list[Piece]:
    """Set apart what the person typed from what the client made of it."""
    if not pieces or pieces[0].kind is not REPLY:
        return pieces
    first, *rest = pieces
    opening, closing = notices.STEERING
    if first.text.startswith(opening):
        return [Piece(REPLY, first.text.removeprefix(opening).rpartition(closing)[0] or first.text), *rest]
    typed = typed_for(message) or ""
    if typed.startswith("/") and not first.text.startswith("/") and notices.user_kind(first.text) is PROMPT:
        expansion = [replace(piece, kind=NOTE) if piece.kind is REPLY else piece for piece in pieces]
        return [*expansion, Piece(REPLY, typed)]
    # Early versions join all the parts of a prompt.
    words, heading, files = first.text.partition(notices.REFERENCED_FILES)
    if heading and words.strip() and isinstance(message.content, str):
        return [Piece(REPLY, words.rstrip("\n")), Piece(NOTE, heading + files)]
    return pieces


def _results(call: ToolCall, line: WholeLine) -> list[Piece]:
    if isinstance(call.result, str):
        return [_result(FunctionResponse(call.id, call.name, {"output": call.result}))]
    # A patch gives each call the results of all that ran beside it, and leaves out its name.
    parts = call.result if isinstance(call.result, list) else [call.result]
    responses = (part.function_response for part in parts if isinstance(part, Part) and part.function_response)
    call_id = _bare_id(next((response for response in responses if response.id == call.id), call))
    return [piece for piece in _content(call.result, line, [], call_id) if piece.call_id == call_id]


def _content(content: Content, line: WholeLine, freeform: list[str], call_id: str = "") -> list[Piece]:
    """Whatever follows a result is attached to it."""
    pieces: list[Piece] = []
    for part in content if isinstance(content, list) else [content] if content else []:
        if isinstance(part, str):
            pieces.append(Piece(REPLY, part, call_id))
        elif response := part.function_response:
            result = _result(response)
            if response.id or not call_id or pieces:
                call_id = result.call_id
            result.call_id = call_id
            pieces += [result, *_content(response.parts, line, [], call_id)]
        elif part.function_call:
            pieces.append(_call(part.function_call, freeform))
        elif part.inline_data:
            pieces.append(_file(part.inline_data, call_id))
        elif part.text is not None:
            pieces.append(Piece(REASONING if part.thought else REPLY, part.text, call_id))
        elif part == Part():
            pieces.append(Piece(OPAQUE, line.take()))
    return [piece for piece in pieces if piece.kind is not REPLY or (piece.text and not piece.text.isspace())]


def _bare_id(part: FunctionCall | FunctionResponse) -> str:
    """The client stores an id behind its tool's name, and sends it without. With no id, the name pairs them."""
    return (part.id or "").removeprefix(f"{part.name}__") or part.name or "?"


def _call(call: FunctionCall, freeform: list[str]) -> Piece:
    call_id, arguments = _bare_id(call), {} if call.args is None else call.args
    if call_id in freeform and isinstance(arguments, dict):
        arguments = str(arguments.get(FREEFORM_KEY, ""))
    return Piece(CALL, arguments if type(arguments) is str else compact_json(arguments), call_id, call.name, arguments)


def _result(part: FunctionResponse) -> Piece:
    response = part.response if isinstance(part.response, dict) else {"output": part.response}
    said = [value for key in ("output", "error") if (value := response.get(key)) is not None]
    text = "\n".join([value if isinstance(value, str) else compact_json(value) for value in said])
    if not said and any(response.values()):
        text = compact_json(response)
    failed = response.get("error") is not None or shell_failed(part.name, text)
    return Piece(RESULT, text, _bare_id(part), part.name, failed=failed)


def _file(blob: Blob, call_id: str) -> Piece:
    media_type = "" if blob.mime_type.startswith("image/") else blob.mime_type or "application/octet-stream"
    return Piece(IMAGE, data_url(blob.mime_type, blob.data), call_id, media_type=media_type)
