"""`ctxladder status`: one line on one session."""

import shlex
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime

from ctxladder_core.facade.basics import LAST, clip, locate_session
from ctxladder_core.facade.triage import Row, Verdict, session_row
from ctxladder_tui import phrases
from ctxladder_tui.cli.flags import add_session, add_threshold, plain_options
from ctxladder_tui.cli.output import emit
from ctxladder_tui.integrations.wording import export_command

_TROUBLE = 1


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--check", action="store_true", help="exit with 1 if the session is in trouble")
    add_threshold(parser)


def run(arguments: Namespace) -> int:
    now = datetime.now(UTC)
    row = session_row(locate_session(arguments.session), now, plain_options(arguments).threshold)
    emit(
        arguments.json,
        row.to_json(),
        [_line(row, row.session.id if arguments.session == LAST else arguments.session, now)],
    )
    return _TROUBLE if arguments.check and row.is_trouble else 0


def _line(row: Row, name: str, now: datetime) -> str:
    session, quota = row.session, row.quota
    parts = [f"{session.id} ({session.provider}) {clip(phrases.title(session), 40)}: {row.verdict}"]
    parts += [f"{phrases.percent(row.pressure)} of the window"] if row.pressure else []
    if quota and quota.exhausted:
        parts.append(f"no quota until {phrases.until(quota, now)}")
    elif quota and quota.windows:
        parts.append(phrases.quota_used(quota))
    away_from = session.provider if row.verdict in (Verdict.QUOTA_OUT, Verdict.QUOTA_LOW) else None
    command = export_command(shlex.quote(name), away_from) if row.wants_export else ""
    return " · ".join(filter(None, [*parts, f"{row.advice} {command}".strip()]))
