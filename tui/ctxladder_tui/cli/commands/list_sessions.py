"""`ctxladder list`: the triage table."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from pathlib import Path

from ctxladder_core.facade.sessions import session_folders
from ctxladder_core.facade.triage import check_agent, list_sessions, matches
from ctxladder_tui.cli.flags import add_threshold, plain_options
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import triage as printed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("search", nargs="?", default="", metavar="TEXT", help="only rows with these words")
    parser.add_argument("--provider", metavar="AGENT", help="only this agent's sessions")
    parser.add_argument("--here", action="store_true", help="only the current project")
    add_threshold(parser)


def run(arguments: Namespace) -> int:
    check_agent(arguments.provider)
    now, project = datetime.now(UTC), Path.cwd() if arguments.here else None
    rows = list_sessions(now, plain_options(arguments).threshold)
    shown = [row for row in rows if matches(row, arguments.search, arguments.provider, project)]
    lines = printed.table(shown, rows, now) if rows else printed.no_sessions(session_folders())
    emit(arguments.json, {"sessions": [row.to_json() for row in shown] if arguments.json else []}, lines)
    return 0
