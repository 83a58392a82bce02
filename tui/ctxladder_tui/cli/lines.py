"""Prints a text, or those of its lines that the flags of `recall` and `reveal` choose."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ctxladder_core.facade.store import Lines
from ctxladder_tui.cli.output import emit
from ctxladder_tui.sanitize import sanitize

_LINES = re.compile(r"(\d{0,15})(?:([:,-])(\d{0,15}))?", re.ASCII)


class _Range(NamedTuple):
    first: int
    last: int | None


_ALL = _Range(1, None)


def add_line_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--grep", type=_pattern, metavar="PATTERN", help="only lines that match this regex")
    add("-C", "--context", type=_count, default=0, metavar="N", help="with N lines around each match")
    add("--lines", type=_line_range, default=_ALL, metavar="FROM:TO", help="only these lines, counted from 1")
    add("-n", "--line-numbers", action="store_true", help="number the lines")


def print_lines(lines: Lines, arguments: Namespace) -> None:
    """`lines` start at the first that `--lines` asks for."""
    chosen = _chosen_lines(lines, arguments)
    if arguments.json:
        emit(True, {"ref": arguments.reference, "text": b"".join(chosen).decode()}, ())
    elif sys.stdout.isatty():
        for line in chosen:
            print(sanitize(line.decode()).removesuffix("\n"))
    else:
        sys.stdout.buffer.writelines(chosen)


def _chosen_lines(lines: Lines, arguments: Namespace) -> Iterator[bytes]:
    first, last = arguments.lines
    previous = 0
    for number, line, matches in _grep(islice(lines, last and last - first + 1), arguments.grep, arguments.context):
        if arguments.context and previous and number > previous + 1:
            yield b"--\n"
        previous = number
        yield b"%d%b%b" % (number, b":" if matches else b"-", line) if arguments.line_numbers else line
    if not previous and (arguments.grep or arguments.lines is not _ALL):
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


def _line_range(text: str) -> _Range:
    match = _LINES.fullmatch(text)
    if match and (match[1] or match[3]):
        first = int(match[1] or 1)
        last = (int(match[3]) if match[3] else None) if match[2] else first
        if first >= 1 and (last is None or last >= first):
            return _Range(first, last)
    raise ArgumentTypeError(f"{text!r} is not a range of lines, such as 10:40, 10: or :40")


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ArgumentTypeError(f"{text!r} is not a regular expression ({error})") from None
