"""Standard output, for people or for programs."""

import json
import sys
from collections.abc import Iterable

from ctxladder_tui.sanitize import one_line


def emit(as_json: bool, data: object, lines: Iterable[str]) -> None:
    """Print `data` as JSON, which is pure ASCII, or else `lines`, which are only made if they are needed."""
    if as_json:
        print(json.dumps(data, indent=2 if sys.stdout.isatty() else None))
    else:
        say(lines)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(one_line(line).rstrip())
