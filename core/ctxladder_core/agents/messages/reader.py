"""Reads a list of messages. The two shapes do not clash, so one reader takes both, even mixed."""

import uuid
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents.claude import notices as claude
from ctxladder_core.agents.codex import pieces as codex
from ctxladder_core.agents.kit.reader import EntryReader, data_url, image_piece
from ctxladder_core.agents.kit.tools import Toolbox, parse_arguments
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import (
    NOTE,
    OPAQUE,
    OWN_RULES,
    PROMPT,
    REASONING,
    REPLY,
    Entry,
    Kind,
    Span,
)
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.senders import CLIENT, OPENING, by_opening
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.records.decoding import LineDecoder, compact_json
from ctxladder_core.records.json_lines import LineSpan

NAME = "messages"

_NAMESPACE = uuid.UUID("6f1d6c52-4c0e-4d0b-9a55-0c7c1adde200")
DOCUMENTS = ("document", "file", "input_file", "input_audio")
SENDERS = claude.SENDERS | codex.SENDERS | {OPENING: CLIENT}
"""A list may be the request of one of these clients, and has no flags."""


class _Function(Struct):
    name: str | None = None
    arguments: Any = None
    input: Any = None


class _ToolCall(Struct):
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Message(Struct):
    role: str = ""
    content: Any = None
    name: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    tool_call_id: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    # The body of a request, around its messages.
    messages: list[Any] | None = None
    system: Any = None
    model: str | None = None


_DECODER = LineDecoder(_Message)


class MessagesReader(EntryReader):
    """A list has no stable spans when it is one JSON document, so this reader keeps the bodies."""

    keeps_bodies = True

    def __init__(self, path: Path, toolbox: Toolbox) -> None:
        super().__init__(path, toolbox)
        self._entries: list[Entry] = []
        self._model: str | None = None
        self._span: Span = Span(0)

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        record = _DECODER.decode(raw, self.findings, line)
        if record is None:
            return
        self._model = record.model or self._model
        self._span = LineSpan(line, file, offset, len(raw))
        if record.system:
            self._read(_Message("system", record.system))
        if record.messages is None:
            self._read(record)
        # In a document, a message's place in the list serves as its line, and a bad one costs only itself.
        for place, item in enumerate(record.messages or (), line):
            self._span = LineSpan(place, file, offset, len(raw))
            if message := _DECODER.decode(compact_json(item).encode(), self.findings, place):
                self._read(message)

    def conversation(self) -> Conversation:
        # A list has no id. Its opening gives one that survives renaming the file, or adding to it.
        opening = next((entry for entry in self._entries if entry.kind is PROMPT), None)
        return Conversation(
            id=str(uuid.uuid5(_NAMESPACE, (opening and opening.text) or "")),
            provider=NAME,
            entries=tuple(self._entries),
            model=self._model,
            decoder=self.toolbox,
            findings=self.findings.all(),
        )

    def _read(self, message: _Message) -> None:
        if message.role in ("tool", "function"):
            self._result(message.tool_call_id or message.name or "", message.content, failed=False)
        elif message.role in ("system", "developer"):
            if (text := "\n".join(_text_of(block) or "" for block in _blocks(message.content))).strip():
                self._add(NOTE, f"{OWN_RULES}\n{text}")
        elif message.role in ("user", "assistant"):
            calls = message.tool_calls or []
            calls += [_ToolCall(message.function_call.name, message.function_call)] if message.function_call else []
            if message.reasoning_content:
                self._thought(message.reasoning_content)
            if message.content or message.refusal or not calls:
                self._content(PROMPT if message.role == "user" else REPLY, message.content or message.refusal or "")
            for call in calls:
                if tool := call.function or call.custom:
                    self._call(call.id or "", tool.name or "", tool.input if call.custom else tool.arguments)
                else:
                    self.findings.add("UNKNOWN_BLOCK", self._span.line, "A call of an unknown type; left out.")
        else:
            sentence = f"A message with the unknown role {clip(message.role, 40)!r}; skipped."
            self.findings.add("UNKNOWN_RECORD", self._span.line, sentence)

    def _content(self, spoken: Kind, content: Any) -> None:
        texts: list[str] = []
        for block in [*_blocks(content), None]:
            if block is not None and (text := _text_of(block)) is not None:
                texts.append(text)
                continue
            if texts:
                self._add(spoken, "\n".join(texts))
                texts.clear()
            if block is None:
                break
            if block.get("type") == "tool_use" and spoken is REPLY:
                self._call(str(block.get("id") or ""), str(block.get("name") or ""), block.get("input"))
            elif block.get("type") == "tool_result":
                self._result(str(block.get("tool_use_id") or ""), block.get("content"), block.get("is_error") is True)
            elif block.get("type") in ("thinking", "redacted_thinking"):
                self._thought(str(block.get("thinking") or ""))
            else:
                self._media(block)

    def _thought(self, text: str) -> None:
        self._keep(self.make.hidden(REASONING, text, self._span, 0, weigh(text)), text)

    def _call(self, call_id: str, tool: str, arguments: Any) -> None:
        text = arguments if isinstance(arguments, str) else compact_json({} if arguments is None else arguments)
        decoded = parse_arguments(text)
        self._keep(self.make.call(text, self._span, 0, call_id, tool, text if decoded is None else decoded), text)

    def _result(self, call_id: str, content: Any, failed: bool) -> None:
        blocks = _blocks(content)
        text = "\n".join(text for block in blocks if (text := _text_of(block)) is not None)
        self._keep(self.make.result(text, self._span, 0, call_id, failed), text)
        for block in blocks:
            if _text_of(block) is None:
                self._media(block, call_id or "?")

    def _media(self, block: dict[str, Any], call_id: str = "") -> None:
        source = block.get("source") or block.get("image_url")
        fields = source if isinstance(source, dict) else {"url": source}
        url = fields.get("url") or data_url(str(fields.get("media_type")), str(fields.get("data")))
        if block.get("type") in DOCUMENTS:
            text, media_type = compact_json(block), f"{block['type']} {fields.get('media_type')}"
            self._keep(self.make.document(text, self._span, 0, media_type, call_id), text)
        elif block.get("type") not in ("image", "image_url", "input_image") or not isinstance(url, str):
            sentence = f"A block of the unknown type {clip(str(block.get('type')), 40)!r}; left out."
            self.findings.add("UNKNOWN_BLOCK", self._span.line, sentence)
            self._add(OPAQUE, compact_json(block))
        else:
            self._add(*image_piece(url), call_id)

    def _add(self, kind: Kind, text: str, call_id: str = "") -> None:
        sender = by_opening(text, SENDERS) if kind is PROMPT else ""
        entry = self.make.text(NOTE if sender else kind, text, self._span, 0, call_id, sender)
        self._keep(entry, entry.text or text)

    def _keep(self, entry: Entry, text: str) -> None:
        self._entries.append(replace(entry, text=text))


def _blocks(content: Any) -> list[dict[str, Any]]:
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [
        item
        if isinstance(item, dict) and "type" in item
        else {"text": item if isinstance(item, str) else compact_json(item)}
        for item in items
    ]


def _text_of(block: dict[str, Any]) -> str | None:
    text = block.get("text", block.get("refusal"))
    return text if isinstance(text, str) else None
