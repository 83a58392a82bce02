"""The commands that inspect a session or write a new one: `report`, `export` and `redact`."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from pathlib import Path

from ctxladder_core.base.files import refuse_existing, reporting_reads
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.usecases.export import export_session
from ctxladder_core.usecases.finding import locate_session
from ctxladder_core.usecases.options import LAST, Options
from ctxladder_core.usecases.prepare import judge_source, prepare_export
from ctxladder_core.usecases.sessions import read_session, redact_session
from ctxladder_tui import phrases
from ctxladder_tui.cli import printed
from ctxladder_tui.cli.flags import SESSION_HELP, add_inspection_flags, add_session, add_target_flags, all_options
from ctxladder_tui.cli.printed import emit, say, section


def add_report_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    add_inspection_flags(parser)


def run_report(arguments: Namespace) -> int:
    from ctxladder_core.usecases.inspect import inspect_session  # It loads pydantic, which an export does without.

    options, now = all_options(arguments), datetime.now(UTC)
    inspection = inspect_session(_read(arguments, options), options, now, machine=arguments.machine)
    emit(arguments.json, inspection.report, printed.report(inspection, now))
    return 0


def add_export_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    add_target_flags(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="write here, not into the client's folder")
    parser.add_argument("--plan", type=Path, metavar="FILE", help="apply this plan first, if it is authorized")
    parser.add_argument("--reconciled", action="store_true", help="you stopped the client and checked its open calls")
    parser.add_argument("--no-store", action="store_true", help="do not keep what is removed for `recall`")


def run_export(arguments: Namespace) -> int:
    options = all_options(arguments)
    if arguments.out:
        refuse_existing(arguments.out)
    source = judge_source(_read(arguments, options), options, datetime.now(UTC), arguments.machine)
    prepared = prepare_export(source, options)
    if prepared.review and prepared.review.error:
        with reporting_reads(arguments.plan):
            raise prepared.review.error
    if arguments.session == LAST and not arguments.json:
        session = source.status.facts.session
        lines = f"the latest of this folder: {phrases.title(session)}", f"{session.provider} · {session.id}"
        say(section("Session", lines))
    exported = export_session(prepared, arguments.out)
    emit(arguments.json, exported, printed.exported(exported, options.store))
    return 0


def add_redact_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help=SESSION_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write the copy")


def run_redact(arguments: Namespace) -> int:
    location = locate_session(arguments.session, machine=arguments.machine)
    copy, *earlier = map(str, redact_session(location, arguments.out, machine=arguments.machine))
    lines = [f"Wrote {copy}, with the same records and sizes and none of the content."]
    lines += [f"It builds on {path}; keep the two together." for path in earlier]
    emit(arguments.json, {"path": copy, "ancestors": earlier}, lines)
    return 0


def _read(arguments: Namespace, options: Options) -> Conversation:
    location = locate_session(arguments.session, machine=arguments.machine)
    return read_session(location, leaf=options.leaf, machine=arguments.machine)
