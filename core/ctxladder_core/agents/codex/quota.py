"""The quota windows that Codex stores with its token counts."""

from datetime import datetime, timedelta

from ctxladder_core.agents.codex.records import RateLimits, RateWindow
from ctxladder_core.base.instants import from_epoch, parse_time
from ctxladder_core.conversation.model import QuotaWindow

_MOST_SECONDS = 1e8


def windows_of(limits: RateLimits, timestamp: str) -> tuple[QuotaWindow, ...]:
    seen_at = parse_time(timestamp)
    return tuple(_window(window, seen_at) for window in (limits.primary, limits.secondary) if window)


def when_usable(windows: tuple[QuotaWindow, ...], hit_at: datetime | None) -> datetime | None:
    """When the last of the windows that are used up resets."""
    resets = [window.resets_at for window in windows if window.used_percent >= 100]
    return max((reset for reset in resets if reset and (not hit_at or reset > hit_at)), default=None)


def _window(window: RateWindow, seen_at: datetime | None) -> QuotaWindow:
    minutes = window.window_minutes if 0 < (window.window_minutes or 0) < _MOST_SECONDS / 60 else None
    return QuotaWindow(minutes, min(100.0, max(0.0, window.used_percent)), _reset(window, seen_at))


def _reset(window: RateWindow, seen_at: datetime | None) -> datetime | None:
    if isinstance(window.resets_at, str):
        return parse_time(window.resets_at)
    if window.resets_at:
        return from_epoch(window.resets_at)
    delay = window.resets_in_seconds
    return seen_at + timedelta(seconds=delay) if seen_at and delay and 0 < delay < _MOST_SECONDS else None
