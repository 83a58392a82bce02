"""The words that the status line and the hooks share."""

import time

from ctxladder_core.facade.outlook import QuotaUse

_AGENTS = ("claude", "codex", "opencode", "gemini", "pi")


def export_command(session_id: str, away_from: str | None = None) -> str:
    """Away from an agent, the session goes to the first other one that is installed."""
    if not away_from:
        return f"ctxladder export {session_id}"
    from shutil import which

    others = [agent for agent in _AGENTS if agent != away_from]
    return f"ctxladder export {session_id} --to {next(filter(which, others), others[0])}"


def period(minutes: int | None) -> str:
    units = ((1440, "d"), (60, "h"), (1, "m"))
    return next((f"{round((minutes or 0) / size)}{unit}" for size, unit in units if (minutes or 0) >= size), "quota")


def until(use: QuotaUse, now: float) -> str:
    if not use.resets_at:
        return ""
    return time.strftime(
        " until %H:%M" if use.resets_at - now < 86_400 else " until %a %H:%M", time.localtime(use.resets_at)
    )
