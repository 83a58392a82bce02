"""`ctxladder export`: writes a new session."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ctxladder_core.facade.basics import LAST, locate_session
from ctxladder_core.facade.exporting import export_session, refuse_existing, reporting_reads
from ctxladder_core.facade.reports import inspect_session
from ctxladder_core.facade.sessions import read_session
from ctxladder_tui import phrases
from ctxladder_tui.cli.flags import add_session, add_target_flags, all_options
from ctxladder_tui.cli.output import emit, say
from ctxladder_tui.cli.printed import exports as printed
from ctxladder_tui.cli.printed.layout import section


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    add_target_flags(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="write here, not into the client's folder")
    parser.add_argument("--plan", type=Path, metavar="FILE", help="apply this plan first, if it is authorized")
    parser.add_argument("--reconciled", action="store_true", help="you stopped the client and checked its open calls")
    parser.add_argument("--no-store", action="store_true", help="do not keep what is removed for `recall`")


def run(arguments: Namespace) -> int:
    options = all_options(arguments)
    if arguments.out:
        refuse_existing(arguments.out)
    inspection = inspect_session(read_session(locate_session(arguments.session), leaf=options.leaf), options)
    if inspection.review and inspection.review.error:
        with reporting_reads(arguments.plan):
            raise inspection.review.error
    if arguments.session == LAST and not arguments.json:
        session = inspection.report.session
        say(
            section(
                "Session",
                [f"the latest of this folder: {phrases.title(session)}", f"{session.provider} · {session.id}"],
            )
        )
    exported = export_session(inspection, arguments.out)
    emit(arguments.json, exported.to_json(), printed.exported(exported, options.store))
    return 0
