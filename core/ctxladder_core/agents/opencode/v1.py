"""The messages of OpenCode 1.x: a `user` or an `assistant` record, and its parts."""

from typing import Any

from msgspec import Struct, field

from ctxladder_core.agents.kit.reader import Piece, skip_unknown
from ctxladder_core.agents.opencode.records import (
    Failure,
    Message,
    Metadata,
    ModelRef,
    Row,
    Times,
    Tokens,
    attachment,
    call,
    ending_after,
    note,
    pass_over,
    result,
)
from ctxladder_core.conversation.entry import BOILERPLATE, NOTE, OPAQUE, PROMPT, REASONING, REPLY, SUMMARY
from ctxladder_core.conversation.model import Ending, Findings
from ctxladder_core.records.decoding import LineDecoder

ABORTED = "MessageAbortedError"
UNSENT_PARTS = ("agent", "patch", "retry", "snapshot", "step-finish", "step-start")
INLINED_FILES = ("text/plain", "application/x-directory")
"""The client sends their content as a text part of its own."""

_CLEARED = "[Old tool result content cleared]"
_BEFORE_SUMMARY = "What did we do so far?"
_BEFORE_SUBTASK = "The following tool was executed by the user"


class _ErrorData(Struct, rename="camel"):
    message: str = ""
    status_code: int | None = None
    response_headers: dict[str, str] = {}
    response_body: str = ""


class _Error(Struct):
    name: str = ""
    data: _ErrorData = field(default_factory=_ErrorData)


class _Record(Struct):
    role: str = ""
    time: Times = field(default_factory=Times)
    agent: str = ""
    model: ModelRef = field(default_factory=ModelRef)
    provider: str = field(default="", name="providerID")
    model_id: str = field(default="", name="modelID")
    parent_id: str = field(default="", name="parentID")
    summary: object = None
    """True on the reply that is one. On a user's message it is something else."""
    finish: str | None = None
    tokens: Tokens | None = None
    error: _Error | None = None


class _File(Struct):
    mime: str = ""
    url: str = ""


class _State(Struct):
    status: str = ""
    input: Any = None
    output: str = ""
    error: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    time: Times = field(default_factory=Times)
    attachments: list[_File] = []


class _Part(_File):
    type: str = ""
    text: str = ""
    synthetic: bool = False
    ignored: bool = False
    metadata: Metadata = field(default_factory=Metadata)
    tool: str = ""
    call_id: str = field(default="", name="callID")
    state: _State | None = None
    tail_start_id: str = ""


_RECORD, _PART = LineDecoder(_Record), LineDecoder(_Part)


def read_message(row: Row, findings: Findings, line: int) -> Message | None:
    record = _RECORD.decode(row.data, findings, line)
    if record is None:
        return None
    parts = [part for _, data in row.parts if (part := _PART.decode(data, findings, line))]
    if record.role == "user":
        return _user(record, parts, findings, line)
    if record.role == "assistant":
        return _assistant(record, parts, findings, line)
    skip_unknown(findings, line, record.role, "A message of the unknown role")
    return None


def _user(record: _Record, parts: list[_Part], findings: Findings, line: int) -> Message:
    message = Message(record.time, ending=Ending.UNFINISHED, model=record.model.name, agent=record.agent)
    pieces, prompt, more = message.pieces, None, []
    for part in parts:
        if part.type == "text":
            if part.ignored or not part.text.strip():
                continue
            if part.synthetic:
                pieces.append(note(part.text, part.metadata))
            elif prompt:  # One message is one prompt, however many parts it has.
                more.append(part.text)
            else:
                pieces.append(prompt := Piece(PROMPT, part.text))
        elif part.type == "file":
            if part.mime not in INLINED_FILES:
                pieces.append(attachment(part.mime, part.url))
        elif part.type == "compaction":
            pieces.append(Piece(BOILERPLATE, _BEFORE_SUMMARY))
            message.keeps_from = part.tail_start_id
        elif part.type == "subtask":
            pieces.append(Piece(NOTE, _BEFORE_SUBTASK))
        elif part.type not in UNSENT_PARTS:
            pass_over(findings, line, part.type)
    if prompt and more:
        prompt.text = "\n".join([prompt.text, *more])
    return message


def _assistant(record: _Record, parts: list[_Part], findings: Findings, line: int) -> Message:
    pieces = _reply(parts, findings, line)
    message = Message(record.time, pieces, ending_after(record.finish, record.time, pieces), tokens=record.tokens)
    message.model, message.agent = ModelRef(record.provider, record.model_id).name, record.agent
    message.is_answer = bool(record.finish) and not record.error
    if record.summary is True:
        # It has its own request and agent, and often its own model.
        text = "\n".join(piece.text for piece in pieces if piece.kind is REPLY)
        message.pieces = [Piece(SUMMARY if message.is_answer else OPAQUE, text)] if text else []
        message.model, message.agent, message.tokens = None, "", None
        message.compacts_at = record.parent_id if message.is_answer else ""
    if error := record.error:
        message.ending = Ending.STOPPED
        if error.name != ABORTED:  # The client sends nothing of such a message again.
            message.failure = _failure(error)
            message.pieces = [Piece(OPAQUE, piece.text) for piece in message.pieces]
    return message


def _reply(parts: list[_Part], findings: Findings, line: int) -> list[Piece]:
    pieces: list[Piece] = []
    results: list[Piece] = []
    for part in parts:
        if part.type in ("text", "reasoning"):
            if part.text.strip():
                pieces.append(Piece(REPLY if part.type == "text" else REASONING, part.text))
        elif part.type == "tool" and part.state:
            pieces.append(call(part.call_id, part.tool, part.state.input, part.state.metadata))
            results += _result(part.call_id, part.state)
        elif part.type == "step-start":  # Early versions keep several requests in one message.
            pieces += results
            results.clear()
        elif part.type not in UNSENT_PARTS:
            pass_over(findings, line, part.type)
    return pieces + results


def _result(call_id: str, state: _State) -> list[Piece]:
    metadata = state.metadata
    if state.status == "error":
        partial = metadata.output if metadata.interrupted else None
        return [result(call_id, partial if isinstance(partial, str) else state.error, metadata, is_error=True)]
    if state.status != "completed":
        return []
    if state.time.compacted:  # What the client pruned can still be searched and recalled.
        return [result(call_id, _CLEARED, metadata, is_error=False), Piece(OPAQUE, state.output)]
    attached = (attachment(file.mime, file.url, call_id) for file in state.attachments)
    return [result(call_id, state.output, metadata, is_error=False), *attached]


def _failure(error: _Error) -> Failure:
    data = error.data
    waits = (
        float(value) / per_second
        for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1))
        if (value := data.response_headers.get(header, "")).replace(".", "", 1).isdecimal()
    )
    return Failure(f"{data.message}\n{data.response_body}".strip(), error.name, data.status_code, next(waits, None))
