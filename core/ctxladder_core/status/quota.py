"""Quota is exhausted after a usage limit with no successful reply since, until its reset time."""

from datetime import datetime, timedelta

from ctxladder_core.conversation.model import Conversation, QuotaWindow
from ctxladder_core.protocols.documents import Document

_USUAL_WAIT = timedelta(hours=5)


class WindowUse(Document):
    """How much of one period's allowance is used, as the agent last reported it."""

    minutes: int | None
    used_percent: float
    resets_at: datetime | None


class Quota(Document):
    exhausted: bool
    resets_at: datetime | None = None
    reset_assumed: bool = False
    """The notice named no time, so `resetsAt` is five hours after it."""
    line: int | None = None
    windows: tuple[WindowUse, ...] = ()
    """Those that have not reset since."""
    windows_observed_at: datetime | None = None
    """When the agent reported them."""

    @property
    def fullest(self) -> WindowUse | None:
        return max(self.windows, key=lambda window: window.used_percent, default=None)


def quota_of(conversation: Conversation, now: datetime) -> Quota:
    last_active = conversation.last_active or now
    windows = tuple(
        WindowUse(minutes=window.minutes, used_percent=window.used_percent, resets_at=window.resets_at)
        for window in conversation.quota_windows
        if now < _latest_reset(window, last_active)
    )
    observed_at = (conversation.figures_at or last_active) if windows else None
    if limit := conversation.limit:
        resets_at = limit.resets_at or (limit.hit_at or last_active) + _USUAL_WAIT
        if now < resets_at:
            return Quota(
                exhausted=True,
                resets_at=resets_at.replace(microsecond=0),
                reset_assumed=limit.resets_at is None,
                line=limit.line,
                windows=windows,
                windows_observed_at=observed_at,
            )
    return Quota(exhausted=False, windows=windows, windows_observed_at=observed_at)


def _latest_reset(window: QuotaWindow, last_active: datetime) -> datetime:
    """A window that names no time has reset once its whole length has passed."""
    return window.resets_at or last_active + (timedelta(minutes=window.minutes) if window.minutes else _USUAL_WAIT)
