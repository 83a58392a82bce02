"""The headless commands that take sessions."""

from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

from ctxladder_core.errors import InputError
from ctxladder_core.files.atomic import refuse_existing
from ctxladder_core.files.locating import locate_session
from ctxladder_core.files.opening import naming
from ctxladder_core.files.session_file import SessionFile
from ctxladder_core.inspection import Inspection, inspect_session
from ctxladder_core.options import Options
from ctxladder_core.providers.registry import CLIENTS
from ctxladder_tui.commands import printed
from ctxladder_tui.commands.flags import all_options, plain_options
from ctxladder_tui.commands.output import emit


def report(arguments: Namespace) -> int:
    options, now = all_options(arguments), datetime.now(UTC)
    found = _inspect(arguments, options, now).report
    emit(arguments.json, found.to_json(), printed.report(found, now))
    return 0


def export(arguments: Namespace) -> int:
    from ctxladder_core.export import export_session

    options = all_options(arguments)
    if arguments.out:
        refuse_existing(arguments.out)
    inspection = _inspect(arguments, options, datetime.now(UTC))
    if inspection.review and inspection.review.error:
        with naming(arguments.plan):
            raise inspection.review.error
    exported = export_session(inspection, arguments.out)
    emit(arguments.json, exported.to_json(), printed.exported(exported, options.store))
    return 0


def _inspect(arguments: Namespace, options: Options, now: datetime) -> Inspection:
    file = SessionFile(locate_session(arguments.session))
    inspection = inspect_session(file.read(), options, now)
    arguments.held += file, inspection
    return inspection


def triage(arguments: Namespace) -> int:
    from ctxladder_core.triage import list_sessions, matches, session_folders

    if arguments.provider not in (None, *CLIENTS):
        raise InputError("BAD_OPTION", f"the provider must be {' or '.join(CLIENTS)}")
    now, project = datetime.now(UTC), Path.cwd() if arguments.here else None
    rows = list_sessions(now, plain_options(arguments).threshold)
    shown = [row for row in rows if matches(row, arguments.search, arguments.provider, project)]
    lines = printed.table(shown, now) if rows else printed.no_sessions(session_folders())
    emit(arguments.json, {"sessions": [row.to_json() for row in shown] if arguments.json else []}, lines)
    return 0


def redact(arguments: Namespace) -> int:
    from ctxladder_core.redaction import redact_session

    copy, *earlier = map(str, redact_session(locate_session(arguments.session), arguments.out))
    lines = [f"Wrote {copy}, with the same records and sizes and none of the content."]
    lines += [f"It builds on {path}; keep the two together." for path in earlier]
    emit(arguments.json, {"path": copy, "ancestors": earlier}, lines)
    return 0
