"""The command `spend`: where the quota went."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from time import monotonic

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.text import bar, clip
from ctxladder_core.status.facts import SessionInfo
from ctxladder_core.status.spend import Spend
from ctxladder_core.usecases.periods import since_typed
from ctxladder_core.usecases.spend import spend_of
from ctxladder_tui import phrases, spend_words
from ctxladder_tui.cli.arguments import typed
from ctxladder_tui.cli.flags import SESSION_HELP
from ctxladder_tui.cli.printed import emit, section

_MOST_ROWS = 8
_QUIET_SECONDS = 0.3


def add_spend_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("session", nargs="?", metavar="SESSION", help=f"all of one session and its subagents: {SESSION_HELP}")
    add(
        "--since",
        type=typed(lambda text: since_typed(text, datetime.now(UTC))),
        metavar="WHEN",
        help="5h, 7d, 9:00, today or a date (default: each agent's quota period, or else 5h)",
    )
    add("--here", action="store_true", help="only the current project")


def run_spend(arguments: Namespace) -> int:
    if arguments.here and arguments.session is not None:
        raise InputError("USAGE", "give either a SESSION or --here")
    now = datetime.now(UTC)
    with _shown_progress() as progress:
        spend = spend_of(
            arguments.session,
            arguments.since,
            here=arguments.here,
            now=now,
            machine=arguments.machine,
            progress=progress,
        )
    emit(arguments.json, spend, _lines(spend, arguments, now))
    return 0


@contextmanager
def _shown_progress() -> Iterator[Progress]:
    """One line on a terminal's standard error, once the work is slow."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield no_progress
        return
    due, text = monotonic() + _QUIET_SECONDS, ""

    def show(share: float) -> None:
        nonlocal due, text
        if monotonic() > due:
            due, text = monotonic() + _QUIET_SECONDS, f"Reading sessions {bar(share, 20)} {share:4.0%}"
            print(text, end="\r", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if text:
            print(" " * len(text), end="\r", file=sys.stderr, flush=True)


def _lines(spend: Spend, arguments: Namespace, now: datetime) -> Iterator[str]:
    def rows(heading: str, weights: Sequence[tuple[int, str]]) -> Iterator[str]:
        yield from ("", heading) if heading else ("",)
        for weighted, name in weights[:_MOST_ROWS]:
            figures = f"{spend_words.percent(weighted, spend):>4} {phrases.estimate(weighted):>6}"
            yield f"{bar(weighted / spend.weighted, 10)} {figures}  {name}"
        if len(weights) > _MOST_ROWS:
            yield f"and {len(weights) - _MOST_ROWS:,} more, which --json lists"

    if spend.weighted:
        sessions = [(each.weighted, _name(each.session)) for each in spend.by_session]
        yield from [name for _, name in sessions if len(sessions) == 1]
        yield f"{spend_words.total(spend)}, {spend_words.span(spend, now)}"
        causes = [(each.weighted, f"{each.name:<20}{spend_words.meaning(each.name, spend)}") for each in spend.causes]
        yield from rows("", [cause for cause in causes if cause[0]])
        yield ""
        for action, findings in spend_words.by_action(spend).items():
            yield from (*findings[:-1], f"{findings[-1]} {action}")
        projects = [(each.weighted, each.name or spend_words.NO_FOLDER) for each in spend.by_project]
        for heading, weights in (("By session", sessions), ("By project", projects)):
            yield from rows(heading, weights) if len(weights) > 1 else ()
        yield ""
        yield from section("Agents", [spend_words.agents(spend)] if len(spend.by_agent) > 1 else [])
        yield from section("Tokens", [spend_words.tokens(spend)])
        yield from section("Weights", [spend_words.ESTIMATE])
    else:
        yield _nothing(spend, arguments, now)
    yield from section("Time", [spend_words.marks(spend, now)])
    yield from section("Missing", spend.uncounted)


def _name(session: SessionInfo) -> str:
    return f"{session.id[:13]:<13}  {session.runs_in:<6}  {clip(phrases.title(session), 32)}"


def _nothing(spend: Spend, arguments: Namespace, now: datetime) -> str:
    if arguments.session is not None:
        return f"This session records no request of its own{' in that time' if arguments.since else ''}."
    further = "" if arguments.since else " `--since 7d` looks further back."
    where = "in this project" if arguments.here else "on this machine"
    return f"Nothing was spent {where} {spend_words.span(spend, now)}.{further}"
