"""`ctxladder inventory`: the units that a plan decides on."""

from argparse import ArgumentParser, Namespace

from ctxladder_core.facade.protocols import read_snapshot
from ctxladder_tui.cli.flags import add_leaf
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import protocols as printed


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a session or an inventory file")
    add_leaf(parser)


def run(arguments: Namespace) -> int:
    snapshot = read_snapshot(arguments.file, arguments.leaf)
    emit(arguments.json, snapshot.to_json(), printed.snapshot(snapshot))
    return 0
