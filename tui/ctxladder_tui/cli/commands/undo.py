"""`ctxladder undo`: deletes an export and its stored texts."""

from argparse import ArgumentParser, Namespace

from ctxladder_core.facade.exports import undo_export
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import store as printed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="the id of the exported session, or its file")
    parser.add_argument("--force", action="store_true", help="even if it is continued, forked or the last copy")


def run(arguments: Namespace) -> int:
    undone = undo_export(arguments.session, arguments.force)
    emit(arguments.json, undone.to_json(), printed.undone(undone))
    return 0
