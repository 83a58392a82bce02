"""Finds the whole records in a line that holds more than one: a writer died, or two wrote at once."""

import json
from collections.abc import Iterator
from typing import Any

_MOST_FALSE_STARTS = 32
_decode = json.JSONDecoder(strict=False).raw_decode


def whole_objects(raw: bytes) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The start, end and value of each complete JSON object that lies in no other complete one."""
    text = raw.decode("latin-1")  # Places in it are those of the bytes.
    start, false_starts = text.find('{"'), 0
    while start >= 0 and false_starts < _MOST_FALSE_STARTS:
        try:
            value, end = _decode(text, start)
        except (ValueError, RecursionError):
            end, false_starts = start + 1, false_starts + 1
        else:
            yield start, end, value
        start = text.find('{"', end)
