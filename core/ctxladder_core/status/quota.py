"""Quota is exhausted after a usage limit with no successful reply since, until its reset time."""

from datetime import datetime, timedelta

from ctxladder_core.base.documents import Document
from ctxladder_core.conversation.model import Conversation

_USUAL_WAIT = timedelta(hours=5)


class Quota(Document):
    exhausted: bool
    resets_at: datetime | None = None
    reset_assumed: bool = False
    """The notice named no time, so `resetsAt` is five hours after it."""
    line: int | None = None


def quota_of(conversation: Conversation, now: datetime) -> Quota:
    if limit := conversation.limit:
        resets_at = limit.resets_at or (limit.hit_at or conversation.last_active or now) + _USUAL_WAIT
        if now < resets_at:
            assumed = limit.resets_at is None
            return Quota(
                exhausted=True,
                resets_at=resets_at.replace(microsecond=0),
                reset_assumed=assumed,
                line=limit.line,
            )
    return Quota(exhausted=False)
