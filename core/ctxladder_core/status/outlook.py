"""How a running session stands, by its agent's own figures.

The status line asks after every reply, so this imports nothing that is slow to load: times are seconds since 1970.
"""

from enum import IntEnum
from typing import NamedTuple

USUAL_WAIT = 5 * 3600
_ROUND_WINDOWS = (100_000, 10_000, 1_000, 1)


class QuotaUse(NamedTuple):
    minutes: int | None
    used_percent: float
    resets_at: float | None


class Figures(NamedTuple):
    observed_at: float
    used_tokens: int | None = None
    window_tokens: int | None = None
    """The window that the agent works in, which may be less than its model's."""
    quota: tuple[QuotaUse, ...] = ()


class Level(IntEnum):
    FINE = 0
    NEAR = 1
    OUT = 2


class Outlook(NamedTuple):
    share: float | None
    """Of the window."""
    window: Level
    periods: tuple[QuotaUse, ...]
    """Those that have not reset, the fullest first."""
    quota: Level


def outlook_of(figures: Figures, now: float, threshold: float, out_until: float | None = None) -> Outlook:
    """`out_until` is the end of a usage limit that no reply has followed."""
    used, window = figures.used_tokens, figures.window_tokens
    share = min(used / window, 1) if used is not None and window else None
    running = (use for use in figures.quota if now < (use.resets_at or figures.observed_at + USUAL_WAIT))
    periods = tuple(sorted(running, key=lambda use: -use.used_percent))
    quota = _level(periods[0].used_percent / 100 if periods else 0, threshold)
    if out_until is not None and now < out_until:
        has_reset = any(use.used_percent >= 100 and use not in periods for use in figures.quota)
        quota = quota if has_reset else Level.OUT
    return Outlook(share, _level(share or 0, threshold), periods, quota)


def _level(share: float, threshold: float) -> Level:
    return Level.OUT if share >= 1 else Level.NEAR if share >= threshold else Level.FINE


def working_window(model_window: int, used_tokens: int, used_percent: float) -> int:
    """The window that a rounded percentage refers to: the model's if that fits, else the least round one that does."""
    least = used_tokens * 100 / (used_percent + 0.5)
    most = used_tokens * 100 / (used_percent - 0.5) if used_percent > 0.5 else model_window
    if model_window <= most or not used_tokens:
        return model_window
    rounded_up = (int(-(-least // step)) * step for step in _ROUND_WINDOWS)
    return next((window for window in rounded_up if window <= most), model_window)
