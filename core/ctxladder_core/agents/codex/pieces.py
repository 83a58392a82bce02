"""Splits one item into the pieces that become entries. Reading and fetching a body both go through here."""

import re
from typing import Any

from ctxladder_core.agents.codex import goals
from ctxladder_core.agents.codex.records import Part, Payload
from ctxladder_core.agents.kit.reader import image_piece
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    NOTE,
    OPAQUE,
    OWN_HAND_OVER,
    OWN_TEXT,
    PROMPT,
    REASONING,
    REPLY,
    RESULT,
    SUMMARY,
    Kind,
    own_kind,
)
from ctxladder_core.conversation.senders import AGENT, CLIENT, EXTENSION, HOOK, SCHEDULE, by_opening
from ctxladder_core.records.decoding import WholeLine, compact_json

Piece = tuple[Kind, str, Payload]
"""A kind, a body, and the item that it came from."""

CALLS = frozenset({"function_call", "custom_tool_call", "local_shell_call"})
OUTPUTS = frozenset({"function_call_output", "custom_tool_call_output", "local_shell_call_output"})
SEALED = frozenset({"compaction", "compaction_summary", "context_compaction"})
SETTINGS = frozenset({"additional_tools", "configuration_update", "compaction_trigger", "ghost_snapshot"})
SERVER_SIDE = frozenset({"web_search_call", "image_generation_call", "tool_search_call", "tool_search_output"})
"""Items that only their own server can replay."""

DOCUMENTS = {"input_file": "", "input_audio": "audio"}
"""Parts that no export carries, and their media types."""

ROLES = ("user", "assistant", "developer", "system")
PHASES = ("commentary", "final_answer")
CLIENT_CONTEXT = (
    "<environment_context>", "# AGENTS.md instructions", "<user_instructions>", "<recommended_plugins>",
    "<image", "</image>", *goals.INSTRUCTIONS,
)  # fmt: skip
SENDERS = {
    "<subagent_notification>": AGENT,
    "<codex_delegation>": AGENT,
    "<hook_prompt": HOOK,
    "<heartbeat>": SCHEDULE,
    "<external_": EXTENSION,
    "<codex_internal_context": CLIENT,
    "Warning: The maximum number of unified exec processes": CLIENT,
    "Warning: apply_patch was requested via": CLIENT,
    "Warning: Your account was flagged": CLIENT,
}
"""By the opening of their messages."""
_PERSONS_ACTS = ("<turn_aborted>", "<user_shell_command>", "<skill>", "<user_action>", goals.ACT_OPENING)
CLIENT_NOTES = (*_PERSONS_ACTS, *SENDERS)
EDITOR_CONTEXT = ("# Context from my IDE setup:", "# Files mentioned by the user:")
REQUEST_HEADING = "## My request for Codex:"
"""In a prompt that starts with an editor's context, the typed words follow this."""
_IMAGE_TAG = re.compile(r"</image>|<image(?: [^\n]*)?>")
LABELS = {"user": PROMPT, "environments": BOILERPLATE, "agents_md": BOILERPLATE, "compaction": SUMMARY}
GOAL = "goal"
"""The type of the item that we give an objective. Its name is the qualifier of its prompt."""
_GOAL_OUTPUT, _GOAL_ACT = Payload(GOAL, name=goals.OUTPUT), Payload(GOAL, name=goals.ACT)


def pieces_of(item: Payload, raw: bytes, is_note: bool = False) -> list[Piece]:
    kind = item.type
    if kind in CALLS:
        arguments = item.arguments or item.input or item.action or ("{}" if item.input is None else "")
        return [(CALL, arguments if type(arguments) is str else compact_json(arguments), item)]
    if kind in OUTPUTS and item.name == goals.OUTPUT and not item.call_id:
        return [(PROMPT, _output(item)[0][1] if type(item.output) is not str else item.output, _GOAL_OUTPUT)]
    if kind in OUTPUTS:
        return [(RESULT, item.output, item)] if type(item.output) is str else _output(item)
    if kind == "reasoning":
        parts = [*_listed(item.summary), *_listed(item.content)]
        return [
            (
                REASONING,
                "\n".join([part if isinstance(part, str) else part.text or "" for part in parts]),
                item,
            )
        ]
    if kind == "message" or (not kind and item.role):
        return _message(item, WholeLine(raw), is_note)
    if kind == "agent_message":
        text = "\n".join(part.text for part in _parts(item.content) if part.text)
        sealed = [part.encrypted_content for part in _parts(item.content) if part.encrypted_content]
        return [(NOTE if text else OPAQUE, text, item), *((OPAQUE, ciphertext, item) for ciphertext in sealed)]
    if kind in SEALED:
        return [(SUMMARY, item.encrypted_content, item)] if item.encrypted_content else []
    return [] if kind in SETTINGS else [_unknown(item, WholeLine(raw))]


def compaction_pieces(compacted: Payload) -> list[Piece]:
    """The pieces of a `compacted` record: its replacement history, or else its summary alone."""
    summary = compacted.message if isinstance(compacted.message, str) and compacted.message.strip() else None
    if compacted.replacement_history is None:
        return [(SUMMARY, summary, compacted)] if summary else []
    pieces = [piece for item in compacted.replacement_history for piece in pieces_of(item, b"")]
    return [
        (SUMMARY if kind in (PROMPT, NOTE) and text == summary else kind, text, item) for kind, text, item in pieces
    ]


def sender_of(item: Payload, text: str) -> str:
    """Who sent a note, by its item or else by its opening."""
    if item.type == "agent_message":
        return AGENT
    if text.startswith((*_PERSONS_ACTS, *EDITOR_CONTEXT, OWN_TEXT)):
        return ""
    labels = (item.labels and item.labels.content_item_kinds) or ()
    is_labelled = any(label.partition(".")[0] not in ("", "unknown", "user") for label in labels)
    return by_opening(text, SENDERS) or (CLIENT if is_labelled else "")


def _listed(content: list[Part | str] | str | None) -> list[Part | str]:
    return [content] if isinstance(content, str) else content or []


def _parts(content: list[Part | str] | str | None) -> list[Part]:
    return [Part("text", item) if isinstance(item, str) else item for item in _listed(content)]


def _message(item: Payload, line: WholeLine, is_note: bool) -> list[Piece]:
    parts = _parts(item.content)
    labels = item.labels.content_item_kinds if item.labels else None
    if not labels or len(labels) != len(parts):
        labels = [""] * len(parts)
    pieces: list[Piece] = []
    joined: dict[Kind, tuple[int, list[str]]] = {}
    for part, label in zip(parts, labels, strict=True):
        if part.image_url is not None:
            pieces.append((*image_piece(part.image_url), item))
        elif part.text is None:
            pieces.append(_unknown(Payload(part.type), line))
        elif item.role == "user" and not is_note and (unwrapped := _unwrapped(part.text, item)):
            pieces += unwrapped
        elif (kind := _text_kind(item.role, part.text, label, is_note)) in joined:
            # One message is one prompt or one reply, however many parts it has.
            joined[kind][1].append(part.text)
        else:
            if kind in (PROMPT, REPLY):
                joined[kind] = len(pieces), [part.text]
            pieces.append((kind, part.text, item))
    for kind, (place, texts) in joined.items():
        pieces[place] = kind, "\n".join(texts), item
    return pieces


def _unwrapped(text: str, item: Payload) -> list[Piece]:
    """The pieces of a text in which the client has wrapped the person's words."""
    if objective := goals.stated_in(text):
        if text.startswith(goals.SET):
            return [(PROMPT, objective, _GOAL_ACT)]
        return [(BOILERPLATE, text, item), (PROMPT, objective, _GOAL_OUTPUT)]
    if text.lstrip().startswith(EDITOR_CONTEXT):
        context, heading, typed = text.lstrip().rpartition(REQUEST_HEADING)
        if heading and typed.strip():
            return [(NOTE, context + heading, item), (PROMPT, typed.strip(), item)]
    return []


def _text_kind(role: str, text: str, label: str, is_note: bool) -> Kind:
    if role == "assistant":
        return REPLY
    if role != "user":
        return OPAQUE if role == "system" else BOILERPLATE
    # The client copies our notes without their flag. A person who quotes one goes on writing on its line.
    if text.startswith(OWN_TEXT) and (is_note or text.partition("\n")[0].endswith("]")):
        return own_kind(text)
    if text.startswith(OWN_HAND_OVER) and not label.startswith("user."):
        return NOTE
    if text.startswith(CLIENT_CONTEXT) and ("image" not in text[:7] or _IMAGE_TAG.fullmatch(text)):
        return BOILERPLATE
    if is_note or text.startswith(CLIENT_NOTES):
        return NOTE
    return PROMPT if label in ("", "unknown") else LABELS.get(label.partition(".")[0], NOTE)


def _output(item: Payload) -> list[Piece]:
    output: Any = item.output
    if not isinstance(output, list):
        return [(RESULT, "" if output is None else compact_json(output), item)]
    texts: list[str] = []
    images: list[Piece] = []
    for part in output:
        fields = part if isinstance(part, dict) else {"text": part}
        if isinstance(url := fields.get("image_url"), str):
            images.append((*image_piece(url), item))
        else:
            texts.append(fields["text"] if isinstance(fields.get("text"), str) else compact_json(part))
    return [(RESULT, "\n".join(texts), item), *images]


def _unknown(item: Payload, line: WholeLine) -> Piece:
    return OPAQUE, line.take(), item
