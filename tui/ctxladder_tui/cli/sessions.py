"""The commands that say how sessions stand: `list`, `status` and `report`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from os.path import commonprefix
from pathlib import Path

from ctxladder_core.base.shells import quoted
from ctxladder_core.base.text import bar, clip
from ctxladder_core.status.facts import Row
from ctxladder_core.status.standing import Alarm, Verdict, go_command
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.project import Project, name_of
from ctxladder_core.usecases.sessions import session_folders
from ctxladder_core.usecases.triage import list_sessions, listed_agent, matches, session_status, unfolded
from ctxladder_tui import phrases
from ctxladder_tui.cli import printed
from ctxladder_tui.cli.flags import (
    add_inspection_flags,
    add_session,
    add_threshold,
    all_options,
    chosen_session,
    plain_options,
)
from ctxladder_tui.cli.printed import emit


def add_list_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("search", nargs="?", default="", metavar="TEXT", help="only rows with these words")
    parser.add_argument("--provider", metavar="AGENT", help="only this agent's sessions")
    parser.add_argument("--here", action="store_true", help="only the current project")
    parser.add_argument("--all", action="store_true", help="every session of each thread, not only its head")
    add_threshold(parser)


def run_list(arguments: Namespace) -> int:
    machine, now = arguments.machine.for_one_pass(), datetime.now(UTC)
    agent = listed_agent(arguments.provider, machine) if arguments.provider else None
    rows = list_sessions(now, plain_options(arguments).threshold, machine=machine)
    project = Project(SessionIndex(machine)) if arguments.here else None
    passes = partial(matches, text=arguments.search, provider=agent, project=project)
    shown = list(filter(passes, rows)) if arguments.json else unfolded(rows, passes, lambda _: arguments.all)
    emit(
        arguments.json, {"sessions": shown}, table(shown, rows, now) if rows else no_sessions(session_folders(machine))
    )
    return 0


_HEADINGS = ("ID", "VERDICT", "AGENT", "AGE", "WINDOW", "PER TURN", "TURNS LEFT", "QUOTA", "PROJECT", "TITLE")
_EXPLAINED = (Verdict.DIVERGED, Verdict.UNREADABLE, Verdict.FAILED, Verdict.SHORT_BRANCH)
_SHORTEST_ID = 13


def table(shown: Sequence[Row], every: Sequence[Row], now: datetime) -> Iterator[str]:
    if not shown:
        yield "No session passes the filters."
        return
    ids = _short_ids(row.session.id for row in every)
    cells = [(ids[row.session.id], *_cells(row, now)) for row in shown]
    layout = "  ".join(f"{{:<{max(map(len, column))}}}" for column in zip(_HEADINGS, *cells, strict=True)).format
    yield layout(*_HEADINGS)
    for row, line in zip(shown, cells, strict=True):
        yield layout(*line)
        if row.standing.alarm is Alarm.STUCK or row.verdict in _EXPLAINED:
            yield f"  {row.standing.advice} {phrases.said(clip(row.server_message, 160))}"
    yield f"~ estimated   {phrases.PROVISIONAL if any(row.provisional for row in shown) else ''}"
    if any(row.standing.wants_go and row.thread.head for row in shown):
        yield "`ctxladder go ID` goes on with any of these."


def _cells(row: Row, now: datetime) -> tuple[str, ...]:
    return (
        row.verdict,
        phrases.route(row),
        phrases.age(row.session.last_active, now),
        f"{bar(row.pressure.utilization_ratio, 10)} {phrases.row_fullness(row)}" if row.pressure else "",
        phrases.row_growth(row),
        phrases.row_turns_left(row),
        phrases.row_quota(row, now),
        clip(phrases.project(row.session), 16),
        clip(phrases.row_title(row), 60),
    )


def _short_ids(ids: Iterable[str]) -> dict[str, str]:
    """For each id, a prefix that no other one has, in any case of letters, so that it can be given as `SESSION`."""
    lengths = dict.fromkeys(ids, _SHORTEST_ID)
    for pair in pairwise(sorted(lengths, key=str.lower)):
        shared = len(commonprefix([each.lower() for each in pair]))  # noqa: RUF071  (these are no paths)
        lengths |= {each: max(lengths[each], shared + 1) for each in pair}
    return {whole: whole[:length] for whole, length in lengths.items()}


def no_sessions(folders: Iterable[Path]) -> Iterator[str]:
    yield "No sessions found. Looked in:"
    yield from (f"  {folder}" for folder in folders)
    yield "`ctxladder demo` shows what the tool does."


_TROUBLE = 1


def add_status_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--check", action="store_true", help="exit with 1 if the session is in trouble")
    add_threshold(parser)


def run_status(arguments: Namespace) -> int:
    now = datetime.now(UTC)
    row = session_status(arguments.session, arguments.machine, now, plain_options(arguments).threshold)
    name = "-" if "is_piped" in arguments else name_of(row.session, arguments.machine)
    command = go_command(row.verdict, quoted(name)) if row.standing.wants_go else ""
    emit(arguments.json, row, [_line(row, command, now)])
    return _TROUBLE if arguments.check and row.standing.is_trouble else 0


def _line(row: Row, command: str, now: datetime) -> str:
    session, quota = row.session, row.quota
    parts = [f"{session.id} ({session.runs_in}) {clip(phrases.work_title(session), 40)}: {row.verdict}"]
    parts += [f"{phrases.percent(row.pressure)} of the window"] if row.pressure else []
    if quota and quota.exhausted:
        parts.append(phrases.limit(quota, now))
    elif quota and quota.windows:
        parts.append(phrases.quota_used(quota))
    return " · ".join(
        filter(None, [*parts, phrases.said(row.server_message), f"{row.standing.advice} {command}".strip()])
    )


def add_report_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    add_inspection_flags(parser)


def run_report(arguments: Namespace) -> int:
    from ctxladder_core.usecases.inspect import inspect_session  # It loads pydantic, which a list does without.

    options, now = all_options(arguments), datetime.now(UTC)
    inspection = inspect_session(chosen_session(arguments, options), options, now, machine=arguments.machine)
    emit(arguments.json, inspection.report, printed.report(inspection, now))
    return 0
