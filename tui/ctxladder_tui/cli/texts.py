"""The commands that print a session's texts: `search`, `recall` and `reveal`.

Models may run `recall`, and `search --this-project`, unasked. So no flag of those may show a secret, change a session
or the store, or undo `--this-project`. `reveal` is for the person, and no agent is allowed it unasked.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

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
from ctxladder_core.usecases.texts import numbered_lines, recalled, revealed
from ctxladder_tui.cli.flags import SESSION_HELP
from ctxladder_tui.cli.lines import add_line_flags, print_lines
from ctxladder_tui.cli.printed import emit


def add_search_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("query", nargs="*", metavar="QUERY", help="a name, a phrase or some words; after --, it may start with -")
    add("--this-project", action="store_true", help="refuse a session of any other folder")
    add("--all", action="store_true", help="search the sessions of every project")
    add("--in", dest="session", metavar="SESSION", help=f"{SESSION_HELP} (default: this folder's sessions)")
    add("--limit", type=int, default=USUAL_LIMIT, metavar="N", help=f"excerpts (default: {USUAL_LIMIT})")
    add("--entry", type=int, metavar="N", help="with --in and no query: print this entry, secrets masked")


def run_search(arguments: Namespace) -> int:
    if bool(arguments.query) == (arguments.entry is not None) or not (arguments.query or arguments.session):
        raise InputError("USAGE", "give a QUERY, or else --in and --entry; see `ctxladder search --help`")
    if arguments.all and (arguments.this_project or arguments.session):
        raise InputError("USAGE", "--all goes with neither --this-project nor --in; see `ctxladder search --help`")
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
    sessions = [session] if session else project_sessions(project, everywhere=arguments.all)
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
        {"sessionId": each.session_id, "agent": each.agent, "title": each.title, "turn": each.turn, "at": each.at}
        | {"what": each.what, "text": each.text, "command": each.command}
        for each in found.matches
    ]
    return {"matches": matches, "findings": found.findings}


def _match_lines(found: Found) -> Iterator[str]:
    for match in found.matches:
        whose = f' ({match.agent}, "{match.title}")' if found.sessions > 1 else ""
        turn = f", turn {match.turn}" if match.turn else ""
        when = f", {match.at.astimezone():%Y-%m-%d %H:%M:%S}" if match.at else ""
        yield one_line(f"--- {match.session_id[:13]}{whose}{turn}{when}: {match.what}")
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
