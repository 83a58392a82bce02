"""Splits one record into the pieces that become entries. Reading and fetching a body both go through here."""

import re
from typing import Any

from ctxladder_core.agents.kit.reader import data_url
from ctxladder_core.agents.pi.records import FREEFORM_KEY, OWN_SUMMARY, OWN_TYPE, Block, Content, Message, Record
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    NOTE,
    OPAQUE,
    OWN_TEXT,
    PROMPT,
    REASONING,
    REPLY,
    RESULT,
    SUMMARY,
    Kind,
    own_kind,
)
from ctxladder_core.conversation.senders import EXTENSION
from ctxladder_core.records.decoding import WholeLine, compact_json

Piece = tuple[Kind, str, Block | None]
"""A kind, a body, and the block of a call or of something unknown."""

UNSENT = ("error", "aborted")
"""The client sends no reply that stopped for one of these reasons."""

_CUSTOM_ROLES = ("custom", "hookMessage")
_COMPACTED = "The conversation history before this point was compacted into the following summary:"
_BRANCH_LEFT = "The following is a summary of a branch that this conversation came back from:"

SKILL_OPENING, SKILL_LOCATION, SKILL_CLOSING = '<skill name="', '" location="', "\n</skill>"
FILE_OPENING, FILE_CLOSING = '<file name="', "</file>\n"
_SKILL = re.compile(rf'{SKILL_OPENING}([^"]*+){SKILL_LOCATION}')


def pieces_of(record: Record, raw: bytes) -> list[Piece]:
    """Each piece is worded as the client sends it."""
    if record.type == "message" and record.message:
        return _message(record.message, WholeLine(raw))
    if record.type == "compaction":
        return [(SUMMARY, f"{_COMPACTED}\n\n<summary>\n{record.summary}\n</summary>", None)]
    if record.type == "branch_summary" and record.summary:
        return [(NOTE, f"{_BRANCH_LEFT}\n\n<summary>\n{record.summary}</summary>", None)]
    if record.type == "custom_message":
        return _said(SUMMARY if record.custom_type == OWN_SUMMARY else NOTE, record.content, WholeLine(raw))
    if record.type == "context_edit" and record.replacement:
        # Its text takes the kind of the record that it edits, which this line does not say.
        blocks = _blocks(record.replacement.content)
        others = [block for block in blocks if block.type != "text"]
        return [(REPLY, _text(blocks), None), *_assistant(others, WholeLine(raw))]
    return []


def sender_of(record: Record) -> str:
    """Who sent a record's notes."""
    is_custom = record.type == "custom_message" and record.custom_type not in (OWN_TYPE, OWN_SUMMARY)
    return EXTENSION if is_custom or (record.message and record.message.role in _CUSTOM_ROLES) else ""


def arguments_of(call: Block) -> Any:
    if call.ctxladder_freeform and isinstance(call.arguments, dict):
        return str(call.arguments.get(FREEFORM_KEY, ""))
    return {} if call.arguments is None else call.arguments


def _message(message: Message, line: WholeLine) -> list[Piece]:
    role = message.role
    if role == "toolResult":
        text, attached = _split(message.content, line)
        return [(RESULT, text, None), *attached]
    if role == "assistant":
        pieces = _assistant(message.content, line)
        if message.stop_reason in UNSENT:
            text = "\n".join(filter(None, (*(text for _, text, _ in pieces), message.error_message)))
            return [(OPAQUE, text, None)] if text else []
        return pieces
    if role == "user":
        return _said(PROMPT, message.content, line)
    if role in _CUSTOM_ROLES:
        return _said(NOTE, message.content, line)
    if role == "bashExecution":
        return [(OPAQUE if message.exclude_from_context else NOTE, _own_command(message), None)]
    return []


def _assistant(content: Content, line: WholeLine) -> list[Piece]:
    pieces: list[Piece] = []
    for block in _blocks(content):
        if block.type == "toolCall":
            arguments = arguments_of(block)
            pieces.append((CALL, arguments if type(arguments) is str else compact_json(arguments), block))
        elif block.type == "thinking":
            pieces.append((REASONING, block.thinking, None))
        elif block.type != "text":
            pieces.append(_attached(block, line))
        elif block.text.strip():
            pieces.append((REPLY, block.text, None))
    return pieces


def _said(kind: Kind, content: Content, line: WholeLine) -> list[Piece]:
    text, attached = _split(content, line)
    if kind is not SUMMARY and text.startswith(OWN_TEXT):
        kind = own_kind(text)
    expansion, typed = _expansion_and_typed(text) if kind is PROMPT else ("", text)
    if expansion:
        return [(NOTE, expansion, None), (PROMPT, typed, None), *attached]
    return attached if attached and not text else [(kind, text, None), *attached]


def _expansion_and_typed(prompt: str) -> tuple[str, str]:
    """The client puts a skill, or the files that were named with `@`, before the typed words, if there are any."""
    if skill := _SKILL.match(prompt):
        body, closing, typed = f"{prompt}\n\n".partition(f"{SKILL_CLOSING}\n\n")
        if closing:
            return body + SKILL_CLOSING, typed.strip() or f"/skill:{skill[1]}"
    elif prompt.startswith(FILE_OPENING):
        files, closing, typed = f"{prompt}\n".rpartition(FILE_CLOSING)
        if closing:
            first_file = prompt.removeprefix(FILE_OPENING).partition('"')[0]
            return files + closing, typed.strip() or f"@{first_file}"
    return "", prompt


def _split(content: Content, line: WholeLine) -> tuple[str, list[Piece]]:
    """All the text of a message as one, and whatever else it holds."""
    blocks = _blocks(content)
    return _text(blocks), [_attached(block, line) for block in blocks if block.type != "text"]


def _text(blocks: list[Block]) -> str:
    return "\n".join([block.text for block in blocks if block.type == "text"])


def _blocks(content: Content) -> list[Block]:
    return [Block("text", content)] if isinstance(content, str) else content or []


def _attached(block: Block, line: WholeLine) -> Piece:
    if block.type == "image":
        return IMAGE, data_url(block.mime_type, block.data), None
    return OPAQUE, line.take(), block


def _own_command(message: Message) -> str:
    """A command that the person ran with `!`."""
    output = f"```\n{message.output}\n```" if message.output else "(no output)"
    failure = f"\n\nCommand exited with code {message.exit_code}" if message.exit_code else ""
    ending = "\n\n(command cancelled)" if message.cancelled else failure
    return f"Ran `{message.command}`\n{output}{ending}"
