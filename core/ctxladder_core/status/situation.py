"""A session, as the worker that the gate decides on.

An unfinished turn whose last record is under two minutes old is busy; one that a limit, an error or an
interrupt ended never is. Otherwise a call without a result in the last turn is an unknown effect, and a last
turn with every call answered is a safe boundary, finished or not.
"""

from datetime import datetime, timedelta
from typing import Any

from ctxladder_core.conversation.activity import last_turn, unanswered
from ctxladder_core.conversation.entry import CALL, REPLY, RESULT, Entry
from ctxladder_core.conversation.model import Conversation, Ending
from ctxladder_core.protocols.request import Situation, Worker, WorkerState
from ctxladder_core.status.pressure import Pressure
from ctxladder_core.status.quota import Quota

_BUSY_FOR = timedelta(minutes=2)


def busy_until(conversation: Conversation) -> datetime | None:
    """When the session stops counting as busy, if nothing more is written."""
    if conversation.ending is Ending.UNFINISHED and conversation.last_active:
        return conversation.last_active + _BUSY_FOR
    return None


def expiry(conversation: Conversation, quota: Quota, now: datetime) -> datetime | None:
    """When time alone will change a verdict: a busy turn goes quiet, or the quota comes back."""
    moments = (busy_until(conversation), quota.resets_at, *(window.resets_at for window in quota.windows))
    return min((moment for moment in moments if moment and moment > now), default=None)


def open_calls(conversation: Conversation) -> list[Entry]:
    return unanswered(last_turn(conversation.entries))


def checkpoint_entry(conversation: Conversation) -> Entry | None:
    """The last reply or answered call."""
    answered = set()
    for entry in reversed(conversation.entries):
        if entry.kind is RESULT:
            answered.add(entry.call_id)
        elif entry.kind is REPLY or (entry.kind is CALL and entry.call_id in answered):
            return entry
    return None


def situation_of(conversation: Conversation, pressure: Pressure, threshold: float, now: datetime) -> Situation:
    until = busy_until(conversation)
    busy = until is not None and now < until
    checkpoint: dict[str, Any] | None = None
    if entry := checkpoint_entry(conversation):
        checkpoint = {"sessionId": conversation.id, "entry": entry.number, "kind": entry.kind.value}
    worker = Worker(
        id=conversation.id.strip() or "unknown",
        swarm_id=conversation.provider,
        lifecycle_state=WorkerState.BUSY if busy else WorkerState.AVAILABLE,
        continuation_epoch=epoch_of(conversation),
        checkpoint=checkpoint,
    )
    unknown = not busy and bool(open_calls(conversation))
    return Situation(worker=worker, pressure=pressure.signal(), prepare_at_ratio=threshold, has_unknown_effect=unknown)


def epoch_of(conversation: Conversation) -> int:
    """How many exports lie behind the session."""
    return min(max(conversation.lineage.epoch, 0), 2**31) if conversation.lineage else 0
