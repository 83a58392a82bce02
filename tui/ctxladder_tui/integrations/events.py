"""What Claude Code and Codex tell a status line or a hook, and the figures at the end of their transcripts."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from ctxladder_core.facade.outlook import USUAL_WAIT, Figures, QuotaUse, is_session_id, last_records, working_window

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
    from ctxladder_core.facade.server_errors import Limit, read_error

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
