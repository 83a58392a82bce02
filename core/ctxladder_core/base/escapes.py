"""The strings of JSON and of scripts, so that words can be put into one without breaking what is around it."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator

import msgspec

from ctxladder_core.base.spans import Span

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
