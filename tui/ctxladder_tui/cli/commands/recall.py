"""`ctxladder recall`: prints what an export removed."""

import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from ctxladder_core.facade.store import Store
from ctxladder_tui.cli.output import emit
from ctxladder_tui.sanitize import sanitize

_LINES = re.compile(r"(\d{0,15})(?:([:,-])(\d{0,15}))?", re.ASCII)
_AGENT_SHELLS = ("CLAUDECODE", "CODEX_THREAD_ID")
"""What the clients set for the commands of a model, which may run this one unasked."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", metavar="REF", help="as a placeholder gives it")
    parser.add_argument("--grep", type=_pattern, metavar="PATTERN", help="only lines that match this regex")
    parser.add_argument("-C", "--context", type=_count, default=0, metavar="N", help="with N lines around each match")
    parser.add_argument("--lines", type=_line_range, metavar="FROM:TO", help="only these lines, counted from 1")
    parser.add_argument("-n", "--line-numbers", action="store_true", help="number the lines")


def run(arguments: Namespace) -> int:
    lines = _chosen_lines(arguments)
    if arguments.json:
        emit(True, {"ref": arguments.reference, "text": b"".join(lines).decode()}, ())
    elif sys.stdout.isatty():
        for line in lines:
            print(sanitize(line.decode()).removesuffix("\n"))
    else:
        sys.stdout.buffer.writelines(lines)
    return 0


def _chosen_lines(arguments: Namespace) -> Iterator[bytes]:
    first, last = arguments.lines or (1, None)
    asked_in = Path.cwd() if any(map(os.environ.get, _AGENT_SHELLS)) else None
    lines = islice(enumerate(Store().recall_lines(arguments.reference, asked_in=asked_in), 1), first - 1, last)
    previous = 0
    for number, line, matches in _grep(lines, arguments.grep, arguments.context):
        if arguments.context and previous and number > previous + 1:
            yield b"--\n"
        previous = number
        yield b"%d%b%b" % (number, b":" if matches else b"-", line) if arguments.line_numbers else line
    if not previous and (arguments.grep or arguments.lines):
        print("ctxladder: no line matches", file=sys.stderr)


def _grep(
    lines: Iterable[tuple[int, bytes]], pattern: re.Pattern[str] | None, context: int
) -> Iterator[tuple[int, bytes, bool]]:
    """The numbered lines that match, and those around them, each with whether it matches."""
    before: deque[tuple[int, bytes, bool]] = deque(maxlen=context)
    until = 0
    for number, line in lines:
        if not pattern or pattern.search(line.decode()):
            yield from before
            yield number, line, True
            before.clear()
            until = number + context
        elif number <= until:
            yield number, line, False
        else:
            before.append((number, line, False))


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ArgumentTypeError(f"{text!r} is not a number of lines")
    return int(text)


def _line_range(text: str) -> tuple[int, int | None]:
    match = _LINES.fullmatch(text)
    if match and (match[1] or match[3]):
        first = int(match[1] or 1)
        last = (int(match[3]) if match[3] else None) if match[2] else first
        if first >= 1 and (last is None or last >= first):
            return first, last
    raise ArgumentTypeError(f"{text!r} is not a range of lines, such as 10:40, 10: or :40")


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ArgumentTypeError(f"{text!r} is not a regular expression ({error})") from None
