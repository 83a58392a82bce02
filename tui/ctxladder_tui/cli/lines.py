"""The part of a text that `recall` and `reveal` print. A model reads it, so `--grep` keeps it short."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ctxladder_core.base.text import counted, sanitize
from ctxladder_core.usecases.texts import Lines
from ctxladder_tui.cli.printed import emit

_LONG_LINE, _AROUND, _MOST_MATCHES = 500, 160, 3
"""Of a longer line, so many characters are shown on each side of its first few matches."""
_MOST_BYTES = 8_000
_LINES = re.compile(r"(\d{0,15})(?:([:,-])(\d{0,15}))?", re.ASCII)


class _Range(NamedTuple):
    first: int
    last: int | None


_ALL = _Range(1, None)


def add_line_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--grep", type=_pattern, metavar="PATTERN", help="only lines that match this regex")
    add("-C", "--context", type=_count, default=0, metavar="N", help="with N lines around each match")
    add("--no-limit", action="store_true", help="with --grep: every matching line, and each whole")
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
    (first, last), pattern = arguments.lines, arguments.grep
    is_limited, room, previous, cut = pattern and not arguments.no_limit, _MOST_BYTES, 0, 0
    chosen = _grep(islice(lines, last and last - first + 1), pattern, arguments.context)
    for number, whole, matches in chosen:
        line = _around_matches(whole.decode(), pattern).encode() if is_limited and len(whole) > _LONG_LINE else whole
        head = b"%d%b" % (number, b":" if matches else b"-") if arguments.line_numbers else b""
        gap = b"--\n" if arguments.context and previous and number > previous + 1 else b""
        if is_limited and (room := room - len(gap + head + line)) < 0:
            left = counted(matches + sum(each[2] for each in chosen), "more matching line")
            rest = f"--lines {number}:{last or ''}"
            yield f"[ctxladder: {left}. For the next, add {rest}; for all, --no-limit]\n".encode()
            break
        previous, cut = number, cut or (number if line != whole else 0)
        yield gap + head + (line.removesuffix(b"\n") + b"\n" if cut else line)
    if cut:
        yield f"[ctxladder: long lines are cut. For a whole one, give --lines {cut} in place of --grep]\n".encode()
    if not previous and (pattern or arguments.lines is not _ALL):
        print("ctxladder: no line matches", file=sys.stderr)


def _around_matches(line: str, pattern: re.Pattern[str]) -> str:
    """A line that is only context shows its start."""
    if len(line) <= _LONG_LINE:
        return line
    line, parts, done = line.rstrip("\n"), list[str](), 0
    for match in islice(pattern.finditer(line), _LONG_LINE):
        if len(parts) < _MOST_MATCHES and (match.end() > done or not parts):
            start, end = max(done, match.start() - _AROUND), min(match.end() + _AROUND, match.start() + _LONG_LINE)
            parts.append(f"{'…' if start > done else ''}{line[start:end]}")
            done = end
    return f"{''.join(parts) or line[:_AROUND]}{'…' if done < len(line) else ''}\n"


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
