"""A message of either version, split into the pieces that become entries. Reading and fetching both go through here."""

import re
from typing import Any

from msgspec import Struct, field

from ctxladder_core.agents.kit.reader import image_piece, objective_in
from ctxladder_core.agents.opencode.records import FREEFORM_KEY, Metadata, Times, Tokens
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    NOTE,
    OPAQUE,
    OWN_TEXT,
    PROMPT,
    RESULT,
    SUMMARY,
    Kind,
    own_kind,
)
from ctxladder_core.conversation.model import Ending
from ctxladder_core.conversation.senders import AGENT, BACKGROUND_TASK, CLIENT, by_opening
from ctxladder_core.records.decoding import compact_json

PLAN_REMINDERS = (
    "<system-reminder>\nYou are in Plan mode",
    "<system-reminder>\nYou are NO LONGER in Plan mode",
    "<system-reminder>\n# Plan Mode",
    "<system-reminder>\nPlan mode is active",
    "<system-reminder>\nYour operational mode has changed",
)
SENDERS = {
    '<task id="': AGENT,
    '<subagent sessionID="': AGENT,
    '<shell id="': BACKGROUND_TASK,
    "Continue if you have next steps": CLIENT,
    "The previous request exceeded the provider's size limit": CLIENT,
    "Summarize the task tool output above": CLIENT,
}
"""By the opening of their synthetic texts."""
SOURCES = {"subagent": AGENT, "shell": BACKGROUND_TASK, "experimental_image_generate": BACKGROUND_TASK, "goal": CLIENT}
"""The same, by the source in their metadata."""
GOAL_SET = "A goal is now active for this session."
CALLS_FOLLOW = ("tool-calls", "unknown")
"""The reasons for the end of a reply after which the client sends another request."""

_SAVED_TO = re.compile(r"[Ff]ull output saved to:? ([^\0\n\]]{1,1000})")


class Piece(Struct):
    kind: Kind
    text: str
    call_id: str = ""
    tool: str = ""
    arguments: Any = None
    failed: bool = False
    exit_code: int | None = None
    side_file: str = ""
    media_type: str = ""
    """Of an attached file that is no image."""
    sender: str = ""
    typed: str = ""
    """The person's own words in a prompt that also holds a file."""


class Failure(Struct, frozen=True):
    """A request that got no reply."""

    text: str
    code: str
    status: int | None
    wait_seconds: float | None
    """How long the server said to wait."""
    is_known_to_pass: bool = False
    """The client told this from an exhausted quota."""


class Message(Struct):
    times: Times
    pieces: list[Piece] = field(default_factory=list)
    ending: Ending | None = None
    """How the turn stands after it, if it changes that."""
    model: str | None = None
    agent: str = ""
    is_answer: bool = False
    """A model answered, so neither a limit nor a refusal stands."""
    tokens: Tokens | None = None
    failure: Failure | None = None
    compacts_at: str = ""
    """If it completes a compaction: the id of the message that began it."""
    keeps_from: str = ""
    """If it begins a compaction: the id of the first earlier message that stays."""


def note(text: str, metadata: Metadata) -> Piece:
    """A text in the person's role that they did not type."""
    if metadata.ctxladder.summary:
        return Piece(SUMMARY, text)
    if text.startswith(OWN_TEXT):
        return Piece(own_kind(text), text)
    if text.startswith(PLAN_REMINDERS):
        return Piece(BOILERPLATE, text)
    return Piece(NOTE, text, sender=SOURCES.get(str(metadata.source)) or by_opening(text, SENDERS))


def goal(text: str, metadata: Metadata) -> list[Piece]:
    """If the text is the client's announcement of a `/goal`: that, and the objective that the person typed."""
    objective = objective_in(text) if metadata.source == "goal" and text.startswith(GOAL_SET) else ""
    return [Piece(BOILERPLATE, text), Piece(PROMPT, objective)] if objective else []


def attachment(media_type: str, url: str, call_id: str = "") -> Piece:
    if media_type.startswith("image/"):
        return Piece(*image_piece(url), call_id)
    return Piece(OPAQUE, url, call_id, media_type=media_type or "?")


def call(call_id: str, tool: str, arguments: Any, metadata: Metadata) -> Piece:
    if metadata.ctxladder.freeform and isinstance(arguments, dict):
        arguments = arguments.get(FREEFORM_KEY)
    arguments = {} if arguments is None else arguments
    return Piece(CALL, arguments if isinstance(arguments, str) else compact_json(arguments), call_id, tool, arguments)


def result(call_id: str, text: str, metadata: Metadata, is_error: bool) -> Piece:
    """To the client, a command that fails has completed."""
    saved = _SAVED_TO.search(text) if metadata.truncated else None
    failed = is_error or bool(metadata.exit) or metadata.ctxladder.failed
    return Piece(RESULT, text, call_id, failed=failed, exit_code=metadata.exit, side_file=saved[1] if saved else "")


def ending_after(finish: str | None, times: Times) -> Ending:
    """How a turn stands after a reply that did not fail."""
    return Ending.FINISHED if times.completed and finish not in CALLS_FOLLOW else Ending.UNFINISHED
