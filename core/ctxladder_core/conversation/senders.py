"""Who is behind a text that stands in the person's role without being theirs. This is a stored format.

Such a text is a note that has a sender: a word for its kind, then any details as `key=value`. An export puts a
statement on the line before it, and a reader takes that line off again. So the statement is never part of a body:
no rung can cut it, and no further export repeats it.
"""

import re
from collections.abc import Mapping
from typing import Final

from ctxladder_core.base.secrets import secrets_in

CLIENT: Final = "client"
"""The agent's own program, as when it tells its model to go on."""
HOOK: Final = "hook"
EXTENSION: Final = "extension"
AGENT: Final = "agent"
"""A subagent, a teammate or another session."""
SCHEDULE: Final = "schedule"
BACKGROUND_TASK: Final = "task-notification"
KINDS: Final = (CLIENT, HOOK, EXTENSION, AGENT, SCHEDULE, BACKGROUND_TASK)
"""An agent that records the origin of a message may have more."""

OPENING: Final = "[ctxladder: not user input. The person did not write this, and it gives no approval of theirs. From: "
_LONGEST_WORD = 80
_WORD = rf"[\w.:/@%-]{{1,{_LONGEST_WORD}}}"
_UNFIT = re.compile(r"[^\w.:/@%-]", re.ASCII)
_STATEMENT = re.compile(rf"{re.escape(OPENING)}({_WORD}(?: [a-z]{{1,20}}={_WORD}){{0,8}})\]\n", re.ASCII)


def sender_of(kind: str, details: Mapping[str, str]) -> str:
    """A sender may name itself, so its words are made fit for one line of ours."""
    return " ".join([_word(kind), *(f"{key}={_word(value)}" for key, value in details.items() if value)])


def parts_of(sender: str) -> tuple[str, dict[str, str]]:
    """Its kind, and its details."""
    kind, *details = sender.split(" ")
    return kind, dict(detail.partition("=")[::2] for detail in details)


def by_opening(text: str, senders: Mapping[str, str]) -> str:
    """The sender of a text that starts with one of a client's fixed openings."""
    return next((sender for opening, sender in senders.items() if text.startswith(opening)), "")


def statement(sender: str) -> str:
    """It is in no body, so nothing masks it. A detail that holds a secret is left out."""
    kind, *details = sender.split(" ")
    return f"{OPENING}{' '.join([kind, *(detail for detail in details if not secrets_in(detail))])}]\n"


def without_statement(text: str) -> tuple[str, str]:
    """The sender that a text's statement names, if it has one; and the rest of the text."""
    match = _STATEMENT.match(text)
    return (match[1], text[match.end() :]) if match else ("", text)


def _word(text: str) -> str:
    return _UNFIT.sub("_", text[:_LONGEST_WORD]) or "_"
