"""Splits one record into the pieces that become entries. Reading and fetching a body both go through here."""

from typing import Any

from msgspec.structs import replace

from ctxladder_core.agents.claude.notices import NO_SUMMARY, REMINDER, SENDERS, user_kind
from ctxladder_core.agents.claude.origins import CONTINUATION, QUEUED, UNCLASSIFIED, sender_in
from ctxladder_core.agents.claude.records import Block, Message, Record, Source
from ctxladder_core.agents.kit.errors import read_error
from ctxladder_core.agents.kit.reader import data_url, image_piece
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    IMAGE,
    NOTE,
    OPAQUE,
    OWN_MARKER,
    PROMPT,
    REASONING,
    REPLY,
    RESULT,
    SUMMARY,
    Kind,
)
from ctxladder_core.conversation.senders import BACKGROUND_TASK, CLIENT, by_opening
from ctxladder_core.records.decoding import WholeLine, compact_json
from ctxladder_core.tokens.meter import PDF, PDF_URL

Piece = tuple[Kind, str, Block | None]
"""A kind, a body, and the block that it came from. Whatever is inside a result names the result's block."""

FREEFORM_KEY = "input"
"""The API wants an object as a call's input, so a plain text goes in one under this key."""

SYNTHETIC = "<synthetic>"

CARRIED_ATTACHMENTS = frozenset({
    "compact_file_reference", "directory", "edited_text_file", "file", "invoked_skills", "plan_file_reference",
    "queued_command", "selected_lines_in_ide",
})  # fmt: skip
"""Attachments that belong to this conversation. The client adds the other ones to any session."""
UNSENT_ATTACHMENTS = frozenset({
    "command_permissions", "hook_cancelled", "hook_non_blocking_error", "hook_system_message", "prompt_snapshot",
})  # fmt: skip
ATTACHMENT_TEXTS = (
    "filename", "text", "content", "snippet", "prompt", "planContent", "skills", "addedLines", "addedBlocks",
)  # fmt: skip
"""Where the text of an attachment is, in the versions that do not store it as `rendered`."""


def pieces_of(record: Record, raw: bytes) -> list[Piece]:
    message, kind = record.message, record.type
    if kind == "user" or kind == "assistant":
        content: Any = message.content if type(message) is Message else message
        # Nearly every line is one block, and most of the person's are a plain result.
        block = content[0] if type(content) is list and len(content) == 1 and type(content[0]) is Block else None
        if kind == "user":
            if block and block.type == "tool_result" and type(block.content) is str:
                return [(RESULT, block.content, block)]
            return _user(_blocks(content), record, WholeLine(raw))
        pieces = _assistant(content if block else _blocks(content), WholeLine(raw))
        if is_error(record, pieces):
            return [(OPAQUE, "\n".join(text for _, text, _ in pieces), None)]
        return pieces
    if record.type == "attachment" and record.attachment:
        return _attachment(record.attachment, record.rendered)
    if record.subtype == "local_command" and isinstance(record.content, str):
        return [(NOTE, record.content, None)]
    return []


def is_error(record: Record, pieces: list[Piece]) -> bool:
    """Whether an assistant record is the client's report of a failure. Old versions do not flag it."""
    if record.is_api_error_message:
        return True
    synthetic = isinstance(record.message, Message) and record.message.model == SYNTHETIC
    return synthetic and any(text.startswith(NO_SUMMARY) or read_error(text, 0, None) for _, text, _ in pieces)


def sender_of(record: Record, text: str) -> str:
    """Who sent a text of this record, by the record's flags or else by the text's opening."""
    return _flagged_sender(record) or by_opening(text, SENDERS)


def _flagged_sender(record: Record) -> str:
    if record.attachment:
        return _queued_sender(record.attachment)
    sender = sender_in(record.origin)
    if record.plan_content and sender in ("", CONTINUATION):
        return ""  # The person approved this plan, to be carried out in a fresh context.
    return sender or (CLIENT if record.prompt_source == "system" and not record.origin else "")


def _queued_sender(attachment: dict[str, Any]) -> str:
    if attachment.get("type") != "queued_command":
        return ""
    sender, mode = sender_in(attachment.get("origin")), attachment.get("commandMode", "prompt")
    if mode != "prompt":
        return sender or (BACKGROUND_TASK if mode == BACKGROUND_TASK else "")
    return f"{sender or UNCLASSIFIED} {QUEUED}" if sender or attachment.get("isMeta") else ""


def _blocks(content: str | list[Block | str] | Block | None) -> list[Block]:
    if content is None:
        return []
    items = content if isinstance(content, list) else [content]
    return [Block("text", item) if isinstance(item, str) else item for item in items]


def _assistant(blocks: list[Block], line: WholeLine) -> list[Piece]:
    pieces: list[Piece] = []
    for block in blocks:
        if block.type == "tool_use":
            arguments = arguments_of(block)
            pieces.append((CALL, arguments if type(arguments) is str else compact_json(arguments), block))
        elif block.type == "text":
            pieces.append((REPLY, block.text, block))
        elif block.type in ("thinking", "redacted_thinking"):
            pieces.append((REASONING, block.thinking, block))
        else:
            pieces.append(_unknown(block, line))
    return pieces


def arguments_of(call: Block) -> Any:
    arguments = call.input
    if type(arguments) is dict and len(arguments) == 1 and type(arguments.get(FREEFORM_KEY)) is str:
        return arguments[FREEFORM_KEY]
    return {} if arguments is None else arguments


def _user(blocks: list[Block], record: Record, line: WholeLine) -> list[Piece]:
    sender = _flagged_sender(record)
    # Such a note may be wrapped like the client's boilerplate, which is never carried.
    if (sender or record.is_note) and len(blocks) == 1 and blocks[0].text.lstrip().startswith(REMINDER):
        return [(NOTE, blocks[0].text, blocks[0])]
    by_client = bool(record.is_meta or record.is_compact_summary or sender)
    pieces: list[Piece] = []
    typed: list[Block] = []
    prompt_at = 0
    for block in blocks:
        if block.type == "tool_result":
            pieces += _result(block, line)
        elif block.type == "image":
            pieces.append((*_image(block), None))
        elif block.type == "document":
            pieces.append(_document(block, line))
        elif block.type != "text":
            pieces.append(_unknown(block, line))
        elif record.is_compact_summary and not block.text.startswith(OWN_MARKER):
            pieces.append((SUMMARY if block.text.strip() else NOTE, block.text, block))
        elif (kind := user_kind(block.text, by_client)) is not PROMPT or not block.text.strip():
            pieces.append((kind, block.text, block))
        else:
            if not typed:
                prompt_at = len(pieces)
                pieces.append((PROMPT, block.text, block))
            typed.append(block)
    if len(typed) > 1:  # One message is one prompt, however many blocks it has.
        pieces[prompt_at] = (PROMPT, "\n".join(block.text for block in typed), typed[-1])
    return pieces


def _result(block: Block, line: WholeLine) -> list[Piece]:
    texts: list[str] = []
    attached: list[Piece] = []
    for part in _blocks(block.content):
        if part.type == "text":
            texts.append(part.text)
        elif part.type == "tool_reference":
            texts.append(f"[tool: {part.tool_name}]")
        elif part.type == "image":
            attached.append((*_image(part), block))
        else:
            piece_of = _document if part.type == "document" else _unknown
            attached.append(piece_of(replace(part, tool_use_id=block.tool_use_id), line))
    return [(RESULT, "\n".join(texts), block), *attached]


def _image(block: Block) -> tuple[Kind, str]:
    source = block.source if isinstance(block.source, Source) else Source()
    return image_piece(source.url if source.url and not source.data else data_url(source.media_type, source.data))


def _document(block: Block, line: WholeLine) -> Piece:
    if isinstance(block.source, Source) and block.source.media_type == PDF and block.source.data:
        return OPAQUE, PDF_URL + block.source.data, block
    return _unknown(block, line)


def _unknown(block: Block, line: WholeLine) -> Piece:
    return OPAQUE, line.take(), block


def _attachment(attachment: dict[str, Any], rendered: Any) -> list[Piece]:
    name = str(attachment.get("type"))
    # What the person typed, or another sent, while the agent was working.
    if name == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
        prompt = attachment.get("prompt")
        sources = [part.get("source") for part in prompt if isinstance(part, dict)] if isinstance(prompt, list) else []
        images = [
            data_url(str(each.get("media_type")), str(each.get("data"))) for each in sources if isinstance(each, dict)
        ]
        text = _strings(prompt)
        kind = NOTE if _queued_sender(attachment) else user_kind(text, by_client=False)
        said: list[Piece] = [(kind, text, None)] if text.strip() else []
        return [*said, *((IMAGE, image, None) for image in images)]
    if rendered:
        text = _strings(rendered)
    elif name in UNSENT_ATTACHMENTS:
        return []
    else:
        text = _strings([attachment.get(key) for key in ATTACHMENT_TEXTS])
    if not text.strip():
        return []
    if name not in CARRIED_ATTACHMENTS:
        return [(BOILERPLATE, text, None)]
    return [(NOTE, text if rendered else f"<system-reminder>\n{text}\n</system-reminder>", None)]


def _strings(value: Any) -> str:
    """The texts inside decoded JSON, in order."""
    texts, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += [child for key, child in reversed(item.items()) if key not in ("type", "source", "base64")]
        elif isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, str) and item:
            texts.append(item)
    return "\n".join(texts)
