"""The last records of a JSON Lines file, at a cost that does not grow with the file. It is quick to import."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_REACHES = (1 << 17, 1 << 22)


def last_records(path: Path, *marks: bytes) -> Iterator[dict[str, Any]]:
    """The records near the end whose lines have one of the marks, the latest first. No file has none."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        size = end = file.seek(0, 2)
        for reach in _REACHES:
            start = file.seek(min(max(0, size - reach), end))
            lines = file.read(end - start).split(b"\n")
            end = start + len(lines.pop(0)) if start else 0  # The first line is cut, and is left for the next round.
            for line in reversed(lines):
                with suppress(ValueError, RecursionError):
                    if any(mark in line for mark in marks) and isinstance(record := json.loads(line), dict):
                        yield record
