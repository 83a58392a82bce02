"""The time that `spend` covers: as the person types it, or by each agent's quota."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ctxladder_core.base.instants import parse_time
from ctxladder_core.status.facts import Status
from ctxladder_core.status.spend import Period
from ctxladder_core.status.standing import FULL_SHARE, USUAL_WAIT
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.sessions import status_of
from ctxladder_core.usecases.triage import LATEST, latest_quotas

_USUAL_PERIOD, _WEEK = timedelta(seconds=USUAL_WAIT), timedelta(days=7)
_NEARLY_GONE = 80
"""Percent. From there on, a longer quota period is the one that the person asks about."""
_DAY = 86_400
_UNITS = {
    "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600, "d": _DAY, "day": _DAY,
    "w": 7 * _DAY, "week": 7 * _DAY, "mo": 30 * _DAY, "month": 30 * _DAY, "y": 365 * _DAY, "year": 365 * _DAY,
}  # fmt: skip
_AMOUNT = re.compile(r"(?<![\d.,])(\d{1,6}(?:[.,]\d{1,2})?) ?([a-z]{2,6}?(?=s\b)|[a-z]{1,6})s? ?")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCKS = ("%H:%M", "%I%p", "%I:%M%p")


def since_typed(text: str, now: datetime) -> datetime:
    """Read `5h`, `1h 30m`, `today`, `monday`, `9:00`, `all`, or a date with or without a time. Raises ValueError."""
    words, local = " ".join(text.lower().split()).removesuffix(" ago"), now.astimezone()
    amounts = {"all": "99y", "day": "1d", "week": "1w", "month": "1mo"}.get(words, words)
    parts = [] if _AMOUNT.sub("", amounts) else _AMOUNT.findall(amounts)
    if parts and all(unit in _UNITS for _, unit in parts):
        seconds = sum(float(count.replace(",", ".")) * _UNITS[unit] for count, unit in parts)
        return datetime.fromtimestamp(max(_DAY, now.timestamp() - seconds), UTC)
    days = {"today": 0, "yesterday": 1} | {name: (local.weekday() - place) % 7 for place, name in enumerate(_WEEKDAYS)}
    if words in days:
        return local.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=days[words])
    for form in _CLOCKS:
        with suppress(ValueError):
            clock = time.strptime(words.replace(" ", ""), form)
            moment = local.replace(hour=clock.tm_hour, minute=clock.tm_min, second=0, microsecond=0)
            return moment - timedelta(days=moment > now)
    if words.isdecimal() and len(words) < 8:
        raise ValueError(f"{text!r} has no unit; did you mean `{words}h` or `{words}d`?")
    if not parse_time(words.upper()):
        raise ValueError(f"{text!r} is not a length of time or a moment, such as 5h, 7d, 9:00, today or 2026-06-09")
    if (moment := datetime.fromisoformat(words.upper()).astimezone(UTC)) > now:
        raise ValueError(f"{text!r} is in the future")
    return moment


def present_period(account: str, index: SessionIndex, now: datetime) -> Period:
    """That of its quota, if its recent sessions tell; or else the last five hours."""
    recent = [each for each in index.listings([account])[:LATEST] if each.modified_ns > (now - _WEEK).timestamp() * 1e9]
    statuses = [status_of(facts, index.machine, now, FULL_SHARE) for _, facts in index.readable(recent)]
    paths = {row.session.path for row in latest_quotas(status.row() for status in statuses)}
    latest = next((status for status in statuses if status.session.path in paths), None)
    start = _period_start(latest) if latest else None
    out_since = latest.session.last_active if latest and latest.quota.exhausted else None
    if start and start <= now:
        return Period(account, start, True, out_since)
    return Period(account, now - _USUAL_PERIOD, False, out_since)


def _period_start(status: Status) -> datetime | None:
    """Of the shortest quota, unless a longer one is the trouble."""
    quota, limit = status.quota, status.facts.limit
    windows = [each for each in quota.windows if each.minutes and each.resets_at and not each.name]
    pressing = [each for each in windows if each.used_percent >= _NEARLY_GONE]
    fullest = max(pressing, key=lambda each: each.used_percent, default=None)
    window = fullest or min(windows, key=lambda each: each.minutes or 0, default=None)
    if window and window.resets_at and (fullest or not quota.exhausted):
        return window.resets_at - timedelta(minutes=min(window.minutes or 0, _UNITS["year"] // 60))
    if not (limit and limit.hit_at and quota.resets_at) or quota.reset_assumed:
        return None
    return quota.resets_at - (
        limit.period or (_USUAL_PERIOD if quota.resets_at - limit.hit_at <= _USUAL_PERIOD else _WEEK)
    )
