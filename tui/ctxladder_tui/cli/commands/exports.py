"""`ctxladder exports`: lists exports, and prunes the stores of those that are gone."""

from argparse import ArgumentParser, Namespace

from ctxladder_core.facade.basics import InputError
from ctxladder_core.facade.exports import list_exports, prunable_exports, prune_exports
from ctxladder_tui.cli.asking import agrees
from ctxladder_tui.cli.output import emit, say
from ctxladder_tui.cli.printed import store as printed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--prune", action="store_true", help="remove the stores of sessions that are gone")
    parser.add_argument("--yes", action="store_true", help="prune without asking")


def run(arguments: Namespace) -> int:
    if arguments.prune:
        return _prune(arguments)
    if arguments.yes:
        raise InputError("USAGE", "--yes goes with --prune; see `ctxladder exports --help`")
    rows = list_exports()
    emit(arguments.json, {"exports": [row.to_json() for row in rows]}, printed.exports(rows))
    return 0


def _prune(arguments: Namespace) -> int:
    prunable = prunable_exports()
    if not arguments.json:
        say(printed.prunable(prunable))
    agreed = prunable and (arguments.yes or (not arguments.json and agrees("Remove their stored texts?")))
    pruned = prune_exports([row.session_id for row in prunable]) if agreed else []
    data = {
        "exports": [row.to_json() for row in list_exports()],
        "prunable": [row.session_id for row in prunable],
        "pruned": [row.session_id for row in pruned],
    }
    emit(arguments.json, data, [printed.pruned(pruned)] if prunable else [])
    return 0
