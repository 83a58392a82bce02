"""`ctxladder [SESSION]`: triage, or the inspector. Without a terminal it prints what they would show."""

from argparse import ArgumentParser, Namespace

from ctxladder_core.facade.basics import InputError, locate_session
from ctxladder_tui.cli.flags import SESSION_HELP, add_inspection_flags, all_options
from ctxladder_tui.cli.terminal import has_a_screen, run_app
from ctxladder_tui.tuning import importing
from ctxladder_tui.visit import Visit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", metavar="SESSION", help=SESSION_HELP)
    add_inspection_flags(parser)
    parser.set_defaults(search="", provider=None, here=False)


def run(arguments: Namespace) -> int:
    if arguments.session is None and (arguments.plan or arguments.inventory or arguments.worker or arguments.leaf):
        raise InputError("USAGE", "--plan, --inventory, --worker and --leaf belong to a SESSION; name one")
    if not has_a_screen(arguments):
        from ctxladder_tui.cli.commands import list_sessions, report

        return list_sessions.run(arguments) if arguments.session is None else report.run(arguments)
    options = all_options(arguments)
    if arguments.session is None:
        with importing():
            from ctxladder_tui.screens.triage import TriageScreen

        return run_app(lambda app: TriageScreen(options))
    with importing():
        from ctxladder_tui.screens.loading import LoadingScreen

    visit = Visit(locate_session(arguments.session), options)
    return run_app(lambda app: LoadingScreen(visit))
