"""The commands that an agent runs after every reply: `statusline` and `hook`.

Whatever goes wrong, the agent sees no output and a status of 0.
"""

import json
import os
import re
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ctxladder_core.base.text import bar, period
from ctxladder_core.records.last_records import last_records
from ctxladder_core.status.outlook import USUAL_WAIT, Figures, Level, Outlook, QuotaUse, outlook_of, working_window
from ctxladder_core.store.figures import is_news, is_session_id, keep_figures, kept_figures

_AGENTS = ("claude", "codex", "opencode", "gemini", "pi")


def export_command(session_id: str, away_from: str | None = None) -> str:
    """Away from an agent, the session goes to the first other one that is installed."""
    if not away_from:
        return f"ctxladder export {session_id}"
    from shutil import which

    others = [agent for agent in _AGENTS if agent != away_from]
    return f"ctxladder export {session_id} --to {next(filter(which, others), others[0])}"


def until(use: QuotaUse, now: float) -> str:
    if not use.resets_at:
        return ""
    return time.strftime(
        " until %H:%M" if use.resets_at - now < 86_400 else " until %a %H:%M", time.localtime(use.resets_at)
    )


CLAUDE, CODEX = "claude", "codex"

_CLAUDE_PERIODS = {"five_hour": 5 * 60, "seven_day": 7 * 24 * 60}
_CLAUDE_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_LARGEST_NUMBER = 10**11


class Event(NamedTuple):
    session_id: str
    transcript: Path
    fields: dict[str, Any]

    @classmethod
    def of(cls, fields: Any) -> "Event":
        session_id = _at(fields, "session_id")
        if not (isinstance(session_id, str) and is_session_id(session_id)):
            raise ValueError("the input has no usable session_id")
        return cls(session_id, Path(str(_at(fields, "transcript_path") or "")), fields)

    @property
    def model_window(self) -> int | None:
        return _count(self.fields, "context_window", "context_window_size") or None

    def figures(self, now: float) -> Figures:
        """Those that Claude Code gives its status line. Before the first reply, it has no usage."""
        stated, limits = _at(self.fields, "context_window"), _at(self.fields, "rate_limits")
        quota = tuple(
            QuotaUse(minutes, percent, _count(limits, name, "resets_at"))
            for name, minutes in _CLAUDE_PERIODS.items()
            if (percent := _number(limits, name, "used_percentage")) is not None
        )
        used, percent = _input_tokens(_at(stated, "current_usage")), _number(stated, "used_percentage")
        used = _count(stated, "total_input_tokens") if used is None and percent is not None else used
        if not (window := self.model_window) or not (used or percent):
            return Figures(now, used, None, quota)
        if not used:
            return Figures(now, round(window * (percent or 0) / 100), window, quota)
        return Figures(now, used, window if percent is None else working_window(window, used, percent), quota)


class Ending(NamedTuple):
    """The last news in a transcript."""

    agent: str
    figures: Figures
    model: str = ""
    out_until: float | None = None
    """If it is a usage limit: when that ends."""
    is_refused: bool = False


def ending_of(transcript: Path, now: float) -> Ending | None:
    for record in last_records(transcript, b'"assistant"', b'"compact_boundary"', b'"token_count"'):
        if _at(record, "payload", "type") == "token_count" and _at(record, "payload", "info"):
            return Ending(CODEX, _codex_figures(record["payload"], now))
        if record.get("isSidechain"):
            continue
        if record.get("subtype") == "compact_boundary":
            return Ending(CLAUDE, Figures(now))
        if record.get("isApiErrorMessage"):
            return _ending_in_error(record, now)
        if record.get("type") == "assistant" and (used := _input_tokens(_at(record, "message", "usage"))):
            return Ending(CLAUDE, Figures(now, used), str(_at(record, "message", "model")))
    return None


def _ending_in_error(error: dict[str, Any], now: float) -> Ending:
    from ctxladder_core.agents.kit.errors import read_error
    from ctxladder_core.conversation.model import Limit

    content = _at(error, "message", "content")
    text = "\n".join(str(_at(block, "text")) for block in content) if isinstance(content, list) else str(content)
    at = datetime.fromisoformat(error["timestamp"]) if "timestamp" in error else datetime.fromtimestamp(now, UTC)
    trouble = read_error(
        text, 0, at,
        code=str(error.get("error")), status=_count(error, "apiErrorStatus"),
        bare_429_passes=bool(error.get("apiErrorIsTransient")),
    )  # fmt: skip
    if isinstance(trouble, Limit):
        until = trouble.resets_at.timestamp() if trouble.resets_at else at.timestamp() + USUAL_WAIT
        return Ending(CLAUDE, Figures(now), out_until=until)
    return Ending(CLAUDE, Figures(now), is_refused=bool(trouble and trouble.is_about_the_session))


def _codex_figures(event: dict[str, Any], now: float) -> Figures:
    periods = (_at(event, "rate_limits", name) for name in ("primary", "secondary"))
    quota = tuple(
        QuotaUse(_count(period, "window_minutes"), percent, _count(period, "resets_at"))
        for period in periods
        if (percent := _number(period, "used_percent")) is not None
    )
    used = _count(event, "info", "last_token_usage", "total_tokens") or _count(
        event, "info", "last_token_usage", "input_tokens"
    )
    return Figures(now, used, _count(event, "info", "model_context_window"), quota)


def _input_tokens(usage: Any) -> int | None:
    return sum(_count(usage, key) or 0 for key in _CLAUDE_INPUT) if isinstance(usage, dict) else None


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _number(value: Any, *keys: str) -> float | None:
    number = _at(value, *keys)
    return float(number) if type(number) in (int, float) and 0 <= number < _LARGEST_NUMBER else None


def _count(value: Any, *keys: str) -> int | None:
    return None if (number := _number(value, *keys)) is None else int(number)


_MOST_INPUT = 16 << 20


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--threshold", type=float, default=0.8, metavar="R", help="the share at which to warn (default: 0.8)")
    add("--debug", action="store_true", help="if there is no answer, say why on standard error")


def answer_quickly(command: str, words: list[str]) -> int:
    """Run one of our commands without the usual parser, which loads more than they can afford."""
    with quietly(debug="--debug" in words):
        parser = _Parser(add_help=False)
        add_arguments(parser)
        parser.add_argument("--json", action="store_true")
        (run_hook if command == "hook" else run_statusline)(parser.parse_args(words))
    return 0


def answer(respond: Callable[[Event, Namespace], str], arguments: Namespace) -> int:
    with quietly(arguments.debug):
        if sys.stdin.isatty():
            raise ValueError("standard input is a terminal, and should be an agent's JSON")
        if text := respond(Event.of(json.loads(sys.stdin.buffer.read(_MOST_INPUT))), arguments):
            # Unbuffered, so that a closed pipe fails here and not as Python exits.
            with open(os.dup(sys.stdout.fileno()), "wb") as output:  # noqa: PTH123
                output.write(f"{text}\n".encode())
    return 0


@contextmanager
def quietly(debug: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if debug:
            print(f"ctxladder: {type(error).__name__}: {error}", file=sys.stderr)


_COLOURS = {Level.NEAR: "\x1b[33m", Level.OUT: "\x1b[31m"}


def run_statusline(arguments: Namespace) -> int:
    return answer(_respond_to_statusline, arguments)


def _respond_to_statusline(event: Event, arguments: Namespace) -> str:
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


_WORKING_WINDOW = 400_000
_USES_ITS_WHOLE_WINDOW = r"claude-[a-z]+-4-[0-6]\b"


def run_hook(arguments: Namespace) -> int:
    return answer(_respond_to_hook, arguments)


def _respond_to_hook(event: Event, arguments: Namespace) -> str:
    match event.fields:
        case {"hook_event_name": "SessionStart", "source": "compact"}:
            context = {"hookEventName": "SessionStart", "additionalContext": _recap(event)}
            return json.dumps({"hookSpecificOutput": context})
        case {"hook_event_name": "Stop" | "UserPromptSubmit"}:
            warnings = _warnings(event, arguments.threshold)
            return json.dumps({"systemMessage": "\n".join(warnings)}) if warnings else ""
    raise ValueError("there is nothing to do on this event")


def _recap(event: Event) -> str:
    from ctxladder_core.conversation.recap import recap
    from ctxladder_core.usecases.sessions import read_session  # It loads the agents, which a turn must not wait for.

    return recap(read_session(event.transcript), f"ctxladder search --this-project --in {event.session_id}")


def _warnings(event: Event, threshold: float) -> list[str]:
    now = time.time()
    if not (ending := ending_of(event.transcript, now)):
        raise ValueError(f"{event.transcript}: no such file, or no figures near its end")
    outlook, warnings = outlook_of(_figures(event, ending), now, threshold), []
    if outlook.share is not None and is_news(ending.agent, event.session_id, "window", outlook.window > Level.FINE):
        command = export_command(event.session_id)
        warnings.append(f"The window is {outlook.share:.0%} full. To go on in a smaller session: {command}")
    if is_news(ending.agent, event.session_id, "quota", outlook.quota > Level.FINE):
        use, command = outlook.periods[0], export_command(event.session_id, away_from=ending.agent)
        used = f"{use.used_percent:.0f}% of the quota ({period(use.minutes)}) is used."
        warnings.append(f"{used} To go on in another agent: {command}")
    return warnings


def _figures(event: Event, ending: Ending) -> Figures:
    """Claude Code's transcript has neither its window nor its quota. The status line has kept them, if it runs."""
    own = ending.figures
    kept = kept_figures(ending.agent, event.session_id) or own
    window = own.window_tokens or kept.window_tokens or event.model_window
    stated_is_the_models = not (
        own.window_tokens or kept.window_tokens or re.match(_USES_ITS_WHOLE_WINDOW, ending.model)
    )
    if window and stated_is_the_models and (own.used_tokens or 0) <= _WORKING_WINDOW:
        window = min(window, _WORKING_WINDOW)
    return kept._replace(used_tokens=own.used_tokens, window_tokens=window, quota=own.quota or kept.quota)


add_hook_arguments = add_statusline_arguments = add_arguments
