"""Quota is exhausted after a usage limit with no successful reply since, until its reset time."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from ctxladder_core.base.documents import Document
from ctxladder_core.conversation.model import Limit, QuotaWindow
from ctxladder_core.status.standing import USUAL_WAIT, Signs, latest_reset


class Quota(Document):
    exhausted: bool
    resets_at: datetime | None = None
    reset_assumed: bool = False
    """The notice named no time, so `resetsAt` is five hours after it."""
    line: int | None = None
    windows: tuple[QuotaWindow, ...] = ()
    """Those that have not reset since."""
    windows_observed_at: datetime | None = None
    """When the agent reported them."""

    @property
    def fullest(self) -> QuotaWindow | None:
        return max(self.windows, key=lambda window: window.used_percent, default=None)

    @property
    def signs(self) -> Signs:
        fullest = self.fullest
        return Signs(quota_percent=fullest.used_percent if fullest else 0, is_out_of_quota=self.exhausted)


def quota_of(
    limit: Limit | None, periods: Sequence[QuotaWindow], seen_at: datetime, last_active: datetime, now: datetime
) -> Quota:
    """`seen_at` is when the agent reported the `periods`."""
    running = tuple([period for period in periods if now.timestamp() < _end(period, seen_at)])
    observed_at = seen_at if running else None
    if limit:
        hit_at = limit.hit_at or last_active
        # The period that was used up says when the limit ends, if the notice did not.
        used_up = (_end(period, seen_at) for period in periods if period.used_percent >= 100 and period.resets_at)
        has_ended = not limit.resets_at and hit_at.timestamp() < max(used_up, default=0) <= now.timestamp()
        resets_at = limit.resets_at or hit_at + timedelta(seconds=USUAL_WAIT)
        if now < resets_at and not has_ended:
            return Quota(True, resets_at.replace(microsecond=0), not limit.resets_at, limit.line, running, observed_at)
    return Quota(exhausted=False, windows=running, windows_observed_at=observed_at)


def _end(period: QuotaWindow, seen_at: datetime) -> float:
    return latest_reset(period.minutes, period.resets_at.timestamp() if period.resets_at else None, seen_at.timestamp())
