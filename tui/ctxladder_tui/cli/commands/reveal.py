"""`ctxladder reveal`: prints a text with its secrets. It is for the person, and no agent is allowed it unasked."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.basics import InputError
from ctxladder_core.facade.store import numbered_lines, revealed
from ctxladder_tui.cli.flags import SESSION_HELP
from ctxladder_tui.cli.lines import add_line_flags, print_lines


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", nargs="?", metavar="REF", help="as a placeholder gives it; or a mask's id")
    add_line_flags(parser)
    parser.add_argument("--in", dest="session", metavar="SESSION", help=f"in place of REF: {SESSION_HELP}")
    parser.add_argument("--entry", type=int, metavar="N", help="with --in: the entry that `search` names")


def run(arguments: Namespace) -> int:
    given = [value is not None for value in (arguments.reference, arguments.session, arguments.entry)]
    if given == [True, False, False]:
        print_lines(revealed(arguments.reference, Path.cwd(), arguments.lines.first), arguments)
    elif given == [False, True, True]:
        from ctxladder_core.facade.search import exact_entry, session_named  # These load every agent.

        text = exact_entry(session_named(arguments.session), arguments.entry)
        print_lines(numbered_lines(text, arguments.lines.first), arguments)
    else:
        raise InputError("USAGE", "give a REF, or else --in and --entry; see `ctxladder reveal --help`")
    return 0
