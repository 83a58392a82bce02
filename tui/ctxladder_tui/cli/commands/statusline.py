"""`ctxladder statusline`: the window and the quota under Claude Code's prompt, and the way out at a limit."""

import json
import os
import time
from argparse import Namespace
from collections.abc import Iterator

from ctxladder_core.facade.outlook import Level, Outlook, QuotaUse, keep_figures, outlook_of
from ctxladder_tui.cli.printed.layout import bar
from ctxladder_tui.integrations.answering import add_arguments as add_arguments
from ctxladder_tui.integrations.answering import answer, quietly
from ctxladder_tui.integrations.events import CLAUDE, Event, ending_of
from ctxladder_tui.integrations.wording import export_command, period, until

_COLOURS = {Level.NEAR: "\x1b[33m", Level.OUT: "\x1b[31m"}


def run(arguments: Namespace) -> int:
    return answer(_respond, arguments)


def _respond(event: Event, arguments: Namespace) -> str:
    now, ending = time.time(), None
    figures = event.figures(now)
    with quietly(arguments.debug):
        keep_figures(CLAUDE, event.session_id, figures)
    with quietly(arguments.debug):
        ending = ending_of(event.transcript, now)
    outlook = outlook_of(figures, now, arguments.threshold, ending.out_until if ending else None)
    is_refused = bool(ending and ending.is_refused)
    rows = [(text, level) for text, level in _rows(outlook, is_refused, event.session_id, now) if text]
    if not rows:
        raise ValueError("the agent has given no figures yet")
    if arguments.json:
        return json.dumps({"lines": [text for text, _ in rows]})
    return "\n".join(_coloured(text, level) for text, level in rows)


def _rows(outlook: Outlook, is_refused: bool, session_id: str, now: float) -> Iterator[tuple[str, Level]]:
    """A command has a row to itself, so that a narrow terminal does not cut it."""
    parts = [] if outlook.share is None else [f"{bar(outlook.share, 10)} {outlook.share:.0%} of the window"]
    if outlook.periods:
        periods = sorted(outlook.periods, key=lambda use: use.minutes or 0)
        parts.append("quota " + ", ".join(f"{use.used_percent:.0f}% ({period(use.minutes)})" for use in periods))
    parts += ["nearly full"] if outlook.window is Level.NEAR else []
    parts += ["quota nearly out"] if outlook.quota is Level.NEAR else []
    yield " · ".join(parts), max(outlook.window, outlook.quota)
    if outlook.quota is Level.OUT:
        reset = max((use for use in outlook.periods if use.used_percent >= 100), key=_reset_time, default=None)
        yield (
            f"Out of quota{until(reset, now) if reset else ''}. Press Esc, or this goes on at the reset. Run:",
            Level.OUT,
        )
        yield export_command(session_id, away_from=CLAUDE), Level.FINE
    elif is_refused:
        yield "The server refused the last request. For a mended session run:", Level.OUT
        yield export_command(session_id), Level.FINE
    elif outlook.window is Level.OUT:
        yield "The window is full. Press Esc, and for a smaller session run:", Level.OUT
        yield export_command(session_id), Level.FINE


def _reset_time(use: QuotaUse) -> float:
    return use.resets_at or 0


def _coloured(text: str, level: Level) -> str:
    return f"{_COLOURS[level]}{text}\x1b[0m" if level and not os.environ.get("NO_COLOR") else text
