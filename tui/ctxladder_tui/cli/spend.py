"""The command `spend`: where the quota went."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from shutil import get_terminal_size
from time import monotonic

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.paths import name_of
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.shells import quoted
from ctxladder_core.base.text import bar, clip
from ctxladder_core.status.facts import SessionInfo
from ctxladder_core.status.spend import Spend
from ctxladder_core.usecases.periods import since_typed
from ctxladder_core.usecases.spend import spend_of
from ctxladder_tui import phrases, spend_words
from ctxladder_tui.cli.arguments import typed
from ctxladder_tui.cli.flags import SESSION_HELP
from ctxladder_tui.cli.printed import emit, in_paragraphs, section

_FEWEST_ROWS, _MOST_ROWS, _MOST_PROJECTS = 2, 8, 4
_OTHER_ROWS = 3
"""A blank one, the sessions' heading, and the shell's next prompt."""
_ID = 13
"""Characters. Codex's ids start with their time, so fewer would be shared."""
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
    add("--provider", metavar="AGENT", help="only this agent (default: one that is out of quota, or else all)")


def run_spend(arguments: Namespace) -> int:
    if (arguments.here or arguments.provider is not None) and arguments.session is not None:
        raise InputError("USAGE", f"give either a SESSION or {'--here' if arguments.here else '--provider'}")
    now = datetime.now(UTC)
    with _shown_progress() as progress:
        spend = spend_of(
            arguments.session,
            arguments.since,
            here=arguments.here,
            provider=arguments.provider,
            follows_limit=not (arguments.json or arguments.since),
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
    """The answer must not scroll away. So the sessions get the rows that are left, and if none are, it comes last."""
    answer = list(_answer(spend, now) if spend.weighted else in_paragraphs([_nothing(spend, arguments, now)]))
    details = [line for heading, lines in _details(spend, now).items() for line in section(heading, lines)]
    height = get_terminal_size().lines if sys.stdout.isatty() else sys.maxsize
    room = height - len(answer) - len(details) - _OTHER_ROWS
    if rest := [*_sessions(spend, max(_FEWEST_ROWS, min(room, _MOST_ROWS))), *details]:
        yield from (*answer, "", *rest) if len(answer) + len(rest) + 1 < height else (*rest, "", *answer)
    else:
        yield from answer


def _sessions(spend: Spend, most: int) -> Iterator[str]:
    if (count := len(spend.by_session)) > 1:
        yield "By session" if count <= most else f"By session: {most} of {count:,}; --json has all"
        yield from (_row(each.weighted, _name(each.session), spend) for each in spend.by_session[:most])


def _answer(spend: Spend, now: datetime) -> Iterator[str]:
    yield from [_name(each.session) for each in spend.by_session if len(spend.by_session) == 1]
    heading = f"{spend_words.total(spend)}, {spend_words.span(spend, now)}"
    yield from in_paragraphs([f"{spend_words.whose(spend)}: {heading}" if spend.only else heading])
    for cause in (each for each in spend.causes if each.weighted):
        yield _row(cause.weighted, f"{cause.name:<20}{spend_words.meaning(cause.name, spend)}", spend)
    yield ""
    look = f"run `ctxladder {quoted(spend.by_session[0].session.id[:_ID])}`"
    for action, findings in spend_words.by_action(spend, look).items():
        yield from in_paragraphs([*findings, f"→ {action}"])


def _details(spend: Spend, now: datetime) -> dict[str, Sequence[str]]:
    agents = spend_words.agents(spend) + (f". See `--provider {spend.others[0].name}`." if spend.others else "")
    return {
        "Projects": [" · ".join(_projects(spend))] if len(spend.by_project) > 1 else [],
        "Agents": [agents] if spend.others or len(spend.by_agent) > 1 else [],
        "Tokens": [spend_words.tokens(spend)] if spend.weighted else [],
        "Weights": [spend_words.ESTIMATE] if spend.weighted else [],
        "Time": [spend_words.marks(spend, now)],
        "Missing": spend.uncounted,
    }


def _projects(spend: Spend) -> Iterator[str]:
    """Each by its folder's name, unless another has the same."""
    names = [name_of(each.name) for each in spend.by_project]
    for name, each in zip(names[:_MOST_PROJECTS], spend.by_project, strict=False):
        known_as = name if name and names.count(name) == 1 else each.name or spend_words.NO_FOLDER
        yield f"{known_as}: {spend_words.percent(each.weighted, spend)}"
    if len(names) > _MOST_PROJECTS:
        yield f"{len(names) - _MOST_PROJECTS:,} more"


def _row(weighted: int, name: str, spend: Spend) -> str:
    figures = f"{spend_words.percent(weighted, spend):>4} {phrases.estimate(weighted):>6}"
    return f"{bar(weighted / spend.weighted, 10)} {figures}  {name}"


def _name(session: SessionInfo) -> str:
    return f"{session.id[:_ID]:<{_ID}}  {session.runs_in:<6}  {clip(phrases.title(session), 32)}"


def _nothing(spend: Spend, arguments: Namespace, now: datetime) -> str:
    if arguments.session is not None:
        return f"This session records no request of its own{' in that time' if arguments.since else ''}."
    further = "" if arguments.since else " `--since 7d` looks further back."
    where = "in this project" if arguments.here else "on this machine"
    return f"Nothing was spent{spend_words.by_whom(spend)} {where} {spend_words.span(spend, now)}.{further}"
