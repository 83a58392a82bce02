"""The words for a report's values, shared by the screens and the printed forms."""

from __future__ import annotations

from datetime import datetime
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import counted

if TYPE_CHECKING:
    from ctxladder_core.facade.reports import ContextInfo, Finding, Loss, Pressure, Quota, SessionInfo, StepInfo

PROVISIONAL = "? provisional: only the head and the tail of the file were read"

OUTCOMES = {
    "ready": "fits as it is",
    "existing-compaction": "fits, from the latest compaction on",
    "raw-history": "fits, with the original records in place of a compaction",
    "shrunk": "the ladder fits it",
    "unfittable": "the ladder cannot fit it",
    "requires-compaction": "over budget, so the source's model would have to summarise",
    "requires-portable-handoff": "the compaction is ciphertext, so the source's model would have to summarise",
}

_WINDOWS = {"host": "reported", "operator": "given", "assumed": "assumed"}


def about(precision: str) -> str:
    """The sign in front of a figure that is not exact."""
    return "" if precision == "EXACT" else "~"


def percent(pressure: Pressure) -> str:
    return f"{about(pressure.precision)}{pressure.utilization_ratio:.0%}"


def fullness(pressure: Pressure) -> str:
    used = f"{about(pressure.tokens_precision)}{pressure.used_tokens:,} {pressure.tokens_precision}"
    window = f"{pressure.window_tokens:,} {_WINDOWS[pressure.window_source]}"
    return f"{used} of {window} · {pressure.utilization_ratio:.0%} {pressure.precision}"


def likely_range(pressure: Pressure) -> str:
    low, high = pressure.used_tokens_range
    return "" if pressure.tokens_precision == "EXACT" else f"likely {low:,} to {high:,}"


def until(quota: Quota, now: datetime) -> str:
    """When the quota comes back, in local time."""
    if quota.resets_at is None:
        return ""
    moment = quota.resets_at.astimezone()
    day = "" if moment.date() == now.astimezone().date() else f"{moment:%b} {moment.day} "
    return f"{'~' * quota.reset_assumed}{day}{moment:%H:%M}"


def age(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return ""
    minutes = int((now - moment).total_seconds() // 60)
    units = ((525_600, "y"), (1440, "d"), (60, "h"), (1, "m"))
    return next((f"{minutes // size}{unit}" for size, unit in units if minutes >= size), "now")


def title(session: SessionInfo) -> str:
    return session.title or session.id


def project(session: SessionInfo) -> str:
    return PureWindowsPath(session.cwd).name  # It splits at either kind of slash.


def label(text: str, session: SessionInfo) -> str:
    """`text` with the paths in it relative to the project."""
    return text.replace(f"{session.cwd}/", "") if len(session.cwd) > 1 else text


def origin(session: SessionInfo) -> str:
    model = (session.model or "").removeprefix(f"{session.provider}-")
    return " · ".join(filter(None, (session.provider, model, "subagent" * session.subagent)))


def sizes(context: ContextInfo) -> str:
    after = f" → ~{context.tokens_after:,}" if context.tokens_after != context.tokens_before else ""
    return f"~{context.tokens_before:,}{after} of {context.budget_tokens:,} tokens"


def rung_name(step: StepInfo) -> str:
    return step.rung.replace("-", " ")


def effect(step: StepInfo) -> str:
    if not step.units:
        return "nothing to do"
    entries = counted(step.entries, "entry")
    return f"-{step.saved_tokens:,} in {entries}" if step.saved_tokens else entries


def loss(lost: Loss) -> str:
    return f"{lost.what} ({lost.count:,}): {lost.why}"


def place(finding: Finding) -> str:
    return f"{finding.code}, line {finding.line}" if finding.line else finding.code
