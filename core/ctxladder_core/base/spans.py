"""Places in a text: also in one that colours or escapes disguise, and in the strings of JSON or of a script."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

import msgspec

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


_ESCAPE = re.compile(r"\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|.)")
_CONTENT = re.compile(r'(?:[^"\\\n]++|\\.)*+')
_STRING = re.compile(rf'"({_CONTENT.pattern})"?')
_ENDS_A_KEY = re.compile(r'"\s*+:')
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


def is_json(text: str) -> bool:
    """Whether it is one JSON object or list."""
    try:
        return text.startswith(("{", "[")) and bool(_check_json(text))
    except (ValueError, RecursionError):
        return False


def strings_in(text: str) -> list[Span]:
    """What stands between double quotes."""
    return [match.span(1) for match in _STRING.finditer(text)]


def within_strings(text: str, spans: list[Span]) -> Iterator[Span]:
    """The parts of `spans` that lie in the strings of a JSON text, widened so that no escape is cut in two.

    A span may run on through a list of lines. It takes no key but the one that it starts in.
    """
    strings = strings_in(text)
    escapes = {at: match.span() for match in _ESCAPE.finditer(text) for at in range(match.start() + 1, match.end())}
    for span in spans:
        first = max(0, bisect_right(strings, (span[0], len(text))) - 1)
        for at in range(first, bisect_right(strings, (span[1], 0))):
            start, end = max(strings[at][0], span[0]), min(strings[at][1], span[1])
            if start < end and (at == first or not _ENDS_A_KEY.match(text, strings[at][1])):
                yield escapes.get(start, (start, end))[0], escapes.get(end, (start, end))[1]


def fits_a_string(text: str) -> bool:
    """Whether it can stand between double quotes as it is."""
    return bool(_CONTENT.fullmatch(text))


def escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def unescaped(content: str) -> str:
    """The text of a JSON string, or of a part of one. Half of a surrogate pair could not be written anywhere."""
    return str(json.loads(f'"{content}"', strict=False)).encode(errors="replace").decode()
