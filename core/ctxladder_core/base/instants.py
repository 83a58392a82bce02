"""RFC 3339 timestamps: lenient for what clients wrote, exact for the protocols."""

import re
from datetime import UTC, datetime
from decimal import Decimal

_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt](\d\d:\d\d):([0-5]\d|60)(\.\d+)?([Zz]|[+-]\d\d:[0-5]\d)",
    re.ASCII,
)


def parse_time(text: str) -> datetime | None:
    """Read a client's timestamp as UTC, or None if it is not a believable one."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    if not 1970 < moment.year < 9000:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def from_epoch(seconds: float) -> datetime | None:
    """Read a count of seconds since 1970, or None if it is not a believable one."""
    return datetime.fromtimestamp(seconds, UTC) if 0 < seconds < 1e11 else None


def stamp(moment: datetime) -> str:
    """Write a timestamp as both clients do."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def instant(text: str) -> tuple[int, Decimal]:
    """Return a key that orders timestamps as instants, to any precision. Raise ValueError on another form."""
    match = _RFC_3339.fullmatch(text)
    if not match:
        raise ValueError("must be an RFC 3339 timestamp")
    day, minute, second, fraction, zone = match.groups()
    start = datetime.fromisoformat(f"{day}T{minute}:00{zone.upper()}")
    return int(start.timestamp()) + int(second), Decimal(fraction or 0)


def on_the_clock(moment: datetime, now: datetime) -> str:
    """`15:00`, or `Jun 12 15:00` on another day, in local time."""
    local = moment.astimezone()
    day = "" if local.date() == now.astimezone().date() else f"{local:%b} {local.day} "
    return f"{day}{local:%H:%M}"
