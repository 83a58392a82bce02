"""The commands that print a session's texts: `search`, `recall` and `reveal`.

Models may run `recall`, and `search --this-project`, unasked. So no flag of those may show a secret, change a session
or the store, or undo `--this-project`. `reveal` is for the person, and no agent is allowed it unasked.
"""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.text import counted, one_line, sanitize
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.project import Project
from ctxladder_core.usecases.search import (
    USUAL_LIMIT,
    Found,
    exact_entry,
    masked_entry,
    project_session,
    project_sessions,
    search_sessions,
    session_named,
)
from ctxladder_core.usecases.texts import Lines, numbered_lines, recalled, revealed
from ctxladder_tui.cli.flags import SESSION_HELP
from ctxladder_tui.cli.printed import emit


def add_search_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("query", nargs="*", metavar="QUERY", help="a name, a phrase or some words; after --, it may start with -")
    add("--this-project", action="store_true", help="refuse a session of any other folder")
    add("--in", dest="session", metavar="SESSION", help=f"{SESSION_HELP} (default: this folder's sessions)")
    add("--limit", type=int, default=USUAL_LIMIT, metavar="N", help=f"excerpts (default: {USUAL_LIMIT})")
    add("--entry", type=int, metavar="N", help="with --in and no query: print this entry, secrets masked")


def run_search(arguments: Namespace) -> int:
    if bool(arguments.query) == (arguments.entry is not None) or not (arguments.query or arguments.session):
        raise InputError("USAGE", "give a QUERY, or else --in and --entry; see `ctxladder search --help`")
    with SessionIndex(arguments.machine) as index:
        return _search(arguments, Project(index))


def _search(arguments: Namespace, project: Project) -> int:
    session, name = None, arguments.session
    if name is not None:
        session = project_session(name, project) if arguments.this_project else session_named(name, project.index)
    if session and arguments.entry is not None:
        text = masked_entry(session, arguments.entry, project)
        if arguments.json:
            emit(True, {"sessionId": session.id, "text": text}, ())
        elif sys.stdout.isatty():
            print(sanitize(text))
        else:
            sys.stdout.buffer.write(text.encode())
        return 0
    sessions = [session] if session else project_sessions(project)
    found = search_sessions(
        sessions, " ".join(arguments.query), project, arguments.limit, stays_within=arguments.this_project
    )
    if arguments.json:
        emit(True, _as_json(found), ())
    else:
        print("\n".join(_match_lines(found)))
    return 0


def _as_json(found: Found) -> object:
    matches = [
        {"sessionId": each.session_id, "turn": each.turn, "what": each.what, "text": each.text, "command": each.command}
        for each in found.matches
    ]
    return {"matches": matches, "findings": found.findings}


def _match_lines(found: Found) -> Iterator[str]:
    for match in found.matches:
        turn = f", turn {match.turn}" if match.turn else ""
        yield one_line(f"--- {match.session_id[:13]}{turn}: {match.what}")
        yield sanitize(match.text)
        yield one_line(f"More: {match.command}") + "\n"
    if not found.matches:
        searched = counted(found.sessions, "session")
        yield f"No match in {searched}." if found.sessions else "This folder has no sessions; name one with --in."
    yield from dict.fromkeys(one_line(finding.message) for finding in found.findings[:2])


def add_recall_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", metavar="REF", help="as a placeholder gives it")
    add_line_flags(parser)
    parser.add_argument("--mask", action="store_true", help="mask secrets even if the export is not masked")


def run_recall(arguments: Namespace) -> int:
    print_lines(recalled(arguments.reference, arguments.machine, arguments.lines.first, mask=arguments.mask), arguments)
    return 0


def add_reveal_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", nargs="?", metavar="REF", help="as a placeholder gives it; or a mask's id")
    add_line_flags(parser)
    parser.add_argument("--in", dest="session", metavar="SESSION", help=f"in place of REF: {SESSION_HELP}")
    parser.add_argument("--entry", type=int, metavar="N", help="with --in: the entry that `search` names")


def run_reveal(arguments: Namespace) -> int:
    given = [value is not None for value in (arguments.reference, arguments.session, arguments.entry)]
    if given == [True, False, False]:
        print_lines(revealed(arguments.reference, arguments.machine, arguments.lines.first), arguments)
    elif given == [False, True, True]:
        session = session_named(arguments.session, SessionIndex(arguments.machine))
        text = exact_entry(session, arguments.entry, arguments.machine)
        print_lines(numbered_lines(text, arguments.lines.first), arguments)
    else:
        raise InputError("USAGE", "give a REF, or else --in and --entry; see `ctxladder reveal --help`")
    return 0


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
