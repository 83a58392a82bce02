"""`ctxladder report`: what the inspector shows."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from ctxladder_core.facade.basics import locate_session
from ctxladder_core.facade.reports import inspect_session
from ctxladder_core.facade.sessions import read_session
from ctxladder_tui.cli.flags import add_inspection_flags, add_session, all_options
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import reports as printed


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    add_inspection_flags(parser)


def run(arguments: Namespace) -> int:
    options, now = all_options(arguments), datetime.now(UTC)
    found = inspect_session(read_session(locate_session(arguments.session), leaf=options.leaf), options, now).report
    emit(arguments.json, found.to_json(), printed.report(found, now))
    return 0
