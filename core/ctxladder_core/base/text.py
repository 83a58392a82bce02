"""Small pieces of English that messages share, and text made safe for a terminal."""

import re


def clip(text: str, limit: int) -> str:
    """Return `text` on one line, in at most `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    """`1 turn`, `2,000 turns`, `3 entries`."""
    if count != 1:
        noun = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun}"


def rounded(tokens: int) -> str:
    """`940`, `2.1k`, `124k`, `1.3M`."""
    if tokens < 1_000:
        return str(tokens)
    size, unit = (tokens / 1_000, "k") if tokens < 999_500 else (tokens / 1_000_000, "M")
    return f"{size:.1f}".removesuffix(".0") + unit if size < 10 else f"{size:.0f}{unit}"


# Control characters, direction overrides, Unicode's own line ends, and the bytes of a misencoded file name.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize(text: str) -> str:
    """`text` with its line ends and tabs, and a mark in the place of anything else that is not for reading."""
    return _ACTIVE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return sanitize(text).replace("\n", " ").replace("\t", " ")


def period(minutes: int | None) -> str:
    units = ((1440, "d"), (60, "h"), (1, "m"))
    return next((f"{round((minutes or 0) / size)}{unit}" for size, unit in units if (minutes or 0) >= size), "quota")


def bar(ratio: float, width: int) -> str:
    return ("█" * round(ratio * width)).ljust(width, "░")
