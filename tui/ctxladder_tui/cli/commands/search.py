"""`ctxladder search`: finds text in a session and all behind it.

Models may run it unasked with `--this-project`, so no other flag may undo that one, write, or read anything else.
No flag shows a secret.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict

from ctxladder_core.facade.basics import InputError, counted
from ctxladder_core.facade.search import USUAL_LIMIT, Found, Project, masked_entry, search_sessions, session_named
from ctxladder_tui.cli.flags import SESSION_HELP
from ctxladder_tui.cli.output import emit
from ctxladder_tui.sanitize import one_line, sanitize


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("query", nargs="*", metavar="QUERY", help="a name, a phrase or some words; after --, it may start with -")
    add("--this-project", action="store_true", help="refuse a session of any other folder")
    add("--in", dest="session", metavar="SESSION", help=f"{SESSION_HELP} (default: this folder's sessions)")
    add("--limit", type=int, default=USUAL_LIMIT, metavar="N", help=f"excerpts (default: {USUAL_LIMIT})")
    add("--entry", type=int, metavar="N", help="with --in and no query: print this entry, secrets masked")


def run(arguments: Namespace) -> int:
    if bool(arguments.query) == (arguments.entry is not None) or not (arguments.query or arguments.session):
        raise InputError("USAGE", "give a QUERY, or else --in and --entry; see `ctxladder search --help`")
    project = Project()
    within = project if arguments.this_project else None
    session = None
    if arguments.session is not None:
        session = within.session(arguments.session) if within else session_named(arguments.session)
    if session and arguments.entry is not None:
        text = masked_entry(session, arguments.entry)
        if arguments.json:
            emit(True, {"sessionId": session.id, "text": text}, ())
        elif sys.stdout.isatty():
            print(sanitize(text))
        else:
            sys.stdout.buffer.write(text.encode())
        return 0
    sessions = [session] if session else project.sessions()
    found = search_sessions(sessions, " ".join(arguments.query), arguments.limit, within=within)
    if arguments.json:
        emit(True, _as_json(found), ())
    else:
        print("\n".join(_lines(found)))
    return 0


def _as_json(found: Found) -> object:
    matches = [
        {"sessionId": each.session_id, "turn": each.turn, "what": each.what, "text": each.text, "command": each.command}
        for each in found.matches
    ]
    return {"matches": matches, "findings": [asdict(finding) for finding in found.findings]}


def _lines(found: Found) -> Iterator[str]:
    for match in found.matches:
        turn = f", turn {match.turn}" if match.turn else ""
        yield one_line(f"--- {match.session_id[:13]}{turn}: {match.what}")
        yield sanitize(match.text)
        yield one_line(f"More: {match.command}") + "\n"
    if not found.matches:
        searched = counted(found.sessions, "session")
        yield f"No match in {searched}." if found.sessions else "This folder has no sessions; name one with --in."
    yield from dict.fromkeys(one_line(finding.message) for finding in found.findings[:2])
