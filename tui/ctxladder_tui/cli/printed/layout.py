"""How printed text is laid out."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator

HEADING, _WIDTH = 10, 100


def section(heading: str, lines: Iterable[str | None]) -> Iterator[str]:
    for line in filter(None, lines):
        # A path or a hash stays in one piece, so that it can be copied.
        pieces = textwrap.wrap(line, _WIDTH - HEADING, break_long_words=False, break_on_hyphens=False)
        for piece in pieces:
            yield f"{heading:<{HEADING}}{piece}"
            heading = ""


def bar(ratio: float, width: int) -> str:
    return ("█" * round(ratio * width)).ljust(width, "░")
