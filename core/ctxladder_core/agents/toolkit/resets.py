"""Reads the reset time out of a usage-limit notice."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from ctxladder_core.base.instants import from_epoch

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_LEAD = r"(?:resets?|try again|retry)"
_EPOCH = re.compile(r"(?<=limit reached)\|(\d{10})\b")
_UNIT = r"(?:days?|hours?|hrs?|min(?:ute)?s?|sec(?:ond)?s?|ms|[dhms])(?![a-z])"
_DELAY = re.compile(rf"{_LEAD} in ((?:\d{{1,4}}(?:\.\d{{1,9}})? ?{_UNIT},? ?(?:and )?){{1,4}})", re.IGNORECASE)
_CLOCK = re.compile(
    rf"{_LEAD} (?:at |on )?"
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)})[a-z]{{0,6}},? (?:at )?)?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}} (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    rf"(?:(?P<year>\d{{4}}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?(?: ?(?P<half>[ap]m)|(?<=:\d\d))(?: \((?P<zone>[A-Za-z0-9_/+-]{1,40})\))?",
    re.IGNORECASE,
)
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}


def reset_phrase(notice: str) -> re.Match[str] | None:
    """The words of `notice` that name a reset time."""
    return _EPOCH.search(notice) or _DELAY.search(notice) or _CLOCK.search(notice)


def reset_time(notice: str, seen_at: datetime | None) -> datetime | None:
    """The first moment after `seen_at` that fits the notice. With no zone named, the client meant local time."""
    match = reset_phrase(notice)
    if match and match.re is _EPOCH:
        return from_epoch(int(match[1]))
    if not match or not seen_at:
        return None
    if match.re is _DELAY:
        parts = re.findall(r"([\d.]{1,14}) ?(ms|[dhms])", match[1].lower())
        return seen_at + timedelta(seconds=sum(float(count) * _SECONDS[unit] for count, unit in parts))
    try:
        return _next_on_the_clock(match, seen_at).astimezone(UTC)
    except (ValueError, LookupError, OSError, OverflowError):  # An impossible date, or an unknown zone.
        return None


def _next_on_the_clock(match: re.Match[str], seen_at: datetime) -> datetime:
    from zoneinfo import ZoneInfo  # Every start would wait for it.

    zone: tzinfo | None = ZoneInfo(match["zone"]) if match["zone"] else None
    now = seen_at.astimezone(zone)
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    moment = now.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if match["month"]:
        month = _MONTHS.index(match["month"].lower()) + 1
        year = int(match["year"] or now.year + (month < now.month))
        return moment.replace(year=year, month=month, day=int(match["day"]))
    if match["weekday"]:
        moment += timedelta(days=(_WEEKDAYS.index(match["weekday"].lower()) - now.weekday()) % 7)
    # Clients round the time down to the minute, so a notice from that very minute means today.
    if moment + timedelta(minutes=1) <= now:
        moment += timedelta(days=7 if match["weekday"] else 1)
    return moment
