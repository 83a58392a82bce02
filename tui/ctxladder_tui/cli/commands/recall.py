"""`ctxladder recall`: prints what an export removed.

Models may run it unasked, so no flag may show a secret that it would otherwise mask.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.store import recalled
from ctxladder_tui.cli.lines import add_line_flags, print_lines


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", metavar="REF", help="as a placeholder gives it")
    add_line_flags(parser)
    parser.add_argument("--mask", action="store_true", help="mask secrets even if the export is not masked")


def run(arguments: Namespace) -> int:
    print_lines(recalled(arguments.reference, Path.cwd(), arguments.lines.first, mask=arguments.mask), arguments)
    return 0
