"""Where a message in the person's role came from, and how it is written so that the client guards it again.

The client puts its guard around a message only when it builds a request: around a task's notification, unless that
is flagged `isMeta`, and around nearly all that was queued in the middle of a turn.
"""

from typing import Any

from ctxladder_core.conversation import senders
from ctxladder_core.conversation.senders import BACKGROUND_TASK, parts_of, sender_of, without_statement
from ctxladder_core.records.decoding import Record

HUMAN = "human"
CONTINUATION = "auto-continuation"
UNCLASSIFIED = "unclassified"
KINDS = (
    HUMAN, BACKGROUND_TASK, CONTINUATION, UNCLASSIFIED, "channel", "coordinator", "observer", "observer-activity",
    "peer", "plugin",
)  # fmt: skip
SUBKINDS = ("scheduled-trigger", "peer-send-message")
DETAILS = ("subkind", "server", "from", "name")
"""What the guard's wording depends on. An origin may also hold a copy of the message, which is not kept."""
QUEUED = "via=queue"

_NEEDED = {"channel": "server", "observer": "from", "plugin": "name"}
"""Without this detail, the client crashes on a queued message."""
_UNGUARDED = (CONTINUATION, "observer-activity")


def sender_in(origin: Any) -> str:
    """The sender that an `origin` names. Of the person's own message, nothing."""
    fields = origin if isinstance(origin, dict) else {"kind": origin}
    kind = fields.get("kind")
    if not kind or kind == HUMAN:
        return ""
    return sender_of(str(kind), {key: value for key in DETAILS if isinstance(value := fields.get(key), str)})


def record_of(sender: str, stated: str) -> Record:
    """The record of a note, given with our statement. The client's own guard takes the place of that where it can."""
    kind, details = parts_of(sender)
    is_ours = kind in (*senders.KINDS, HUMAN) and kind != BACKGROUND_TASK
    origin = {"kind": UNCLASSIFIED if is_ours else kind} | {key: details[key] for key in DETAILS if key in details}
    text = without_statement(stated)[1]
    is_complete = kind not in _NEEDED or _NEEDED[kind] in details
    if sender.endswith(QUEUED) and is_complete and kind not in _UNGUARDED:
        queued = {"type": "queued_command", "commandMode": "prompt", "prompt": text, "origin": origin}
        return {"type": "attachment", "attachment": queued}
    if kind == BACKGROUND_TASK:
        return {"type": "user", "message": {"role": "user", "content": text}, "origin": origin}
    return {"type": "user", "message": {"role": "user", "content": stated}, "origin": origin, "isMeta": True}
