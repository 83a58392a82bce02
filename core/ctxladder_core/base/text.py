"""Small pieces of English that messages share, text made safe for a terminal, and text as people type it."""

import re
from collections.abc import Collection, Iterable
from unicodedata import normalize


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


def ids_meant(typed: str, ids: Collection[str]) -> list[str]:
    """The one that was typed; or else those that start with it, in any case."""
    start = typed.strip().lower()
    return (
        [typed.strip()] if typed.strip() in ids else [each for each in ids if start and each.lower().startswith(start)]
    )


def did_you_mean(word: str, names: Iterable[str], form: str = "{}") -> str:
    """The end of an error's message, if `word` looks like one of `names` mistyped."""
    from difflib import get_close_matches  # Only an error needs it.

    return "".join(
        f"; did you mean `{form.format(name)}`?" for name in get_close_matches(word.lower(), list(names), 1, 0.7)
    )


_STRAIGHT = {"'": "‘’ʼ", '"': "“”"}
"""Keyboards and models differ in which quotation marks they write."""


def straight_quotes(text: str) -> str:
    """Every character stays in its place."""
    for straight, curly in _STRAIGHT.items():
        for mark in curly:
            text = text.replace(mark, straight)
    return text


def searchable(text: str) -> str:
    """The same for any case, any quotation marks, and either way to write an accent."""
    return text.lower() if text.isascii() else straight_quotes(normalize("NFC", text)).casefold()


def pattern_of(*phrases: str) -> re.Pattern[str]:
    """Finds any of them, with the same leeway, in a text as it is."""

    def spellings(character: str) -> str:
        ways = dict.fromkeys((character, normalize("NFD", character), *_STRAIGHT.get(character, "")))
        return f"(?:{'|'.join(map(re.escape, ways))})"

    plain = (straight_quotes(normalize("NFC", phrase)) for phrase in phrases)
    return re.compile("|".join("".join(map(spellings, phrase)) for phrase in plain), re.IGNORECASE)


def share(text: str) -> float:
    """Read `0.8`, `0,8` or `80%`."""
    number, sign = text.strip().replace(",", ".").removesuffix("%"), text.strip().endswith("%")
    try:
        value = float(number) / (100 if sign else 1)
    except ValueError:
        raise ValueError(f"{text!r} is not a share, such as 0.8 or 80%") from None
    if 1 < value <= 100 and not sign:
        raise ValueError(f"a share is at most 1; did you mean `{number}%`?")
    return value
