"""Places in a text, also in one that colours or escapes disguise. Importing this compiles no pattern."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable

COLOUR_CODE = r"\x1b\[[0-9;]{0,40}[mK]"

Span = tuple[int, int]
Finder = Callable[[str], list[Span]]


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap as one."""
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start < apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


def seen_through(disguise: str, find: Finder, text: str) -> list[Span]:
    """Search the text as it reads without the disguise, and give the places in the text as it is."""
    spans = find(re.sub(disguise, _meaning, text))
    if not spans:
        return []
    places, shifts = [0], [0]
    for match in re.finditer(disguise, text):
        shifts.append(shifts[-1] + len(match[0]) - len(_meaning(match)))
        places.append(match.end() - shifts[-1])

    def original(place: int) -> int:
        return place + shifts[bisect_right(places, place) - 1]

    def original_end(place: int) -> int:
        """A colour that follows the value is no part of it."""
        last = original(place - 1)
        escape = re.compile(disguise).match(text, last)
        return escape.end() if escape else last + 1

    return [(original(start), original_end(end)) for start, end in spans]


def _meaning(escape: re.Match[str]) -> str:
    code = escape[0].lstrip("\\")
    if "[" in code:
        return ""
    return chr(int(code[1:], 16)) if code[0] in "u%" else {"n": "\n", "r": "\r", "t": "\t"}.get(code, code)
