"""The words for the core's values, shared by the screens and the printed forms."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from ctxladder_core.base.instants import on_the_clock
from ctxladder_core.base.paths import name_of, without_folder
from ctxladder_core.base.shells import command_line
from ctxladder_core.base.text import clip, counted, period, rounded
from ctxladder_core.status.standing import Standing, Verdict

if TYPE_CHECKING:
    from ctxladder_core.conversation.model import Finding, QuotaWindow
    from ctxladder_core.shrink.carrying import Loss
    from ctxladder_core.status.facts import Quota, Row, SessionInfo
    from ctxladder_core.status.pressure import Growth, Pressure
    from ctxladder_core.status.threads import Work
    from ctxladder_core.usecases.go import Going
    from ctxladder_core.usecases.inspect import Advice, Report
    from ctxladder_core.usecases.prepare import ContextInfo, StepInfo

PROVISIONAL = "? provisional: only the head and the tail of the file were read"

OUTCOMES = {
    "ready": "fits as it is",
    "existing-compaction": "fits from its summary on",
    "raw-history": "fits uncompacted",
    "shrunk": "cut to fit",
    "unfittable": "cannot be made to fit",
    "requires-compaction": "needs a summary",
    "requires-portable-handoff": "needs a readable summary",
}
GATE_STATES = {
    "NOT_REQUIRED": "the window has room",
    "BLOCKED_RECONCILIATION": "a call has no result",
    "BLOCKED_DISABLED": "its host has disabled it",
    "WAIT_SAFE_BOUNDARY": "wait for the turn to end",
    "BLOCKED_CHECKPOINT": "no reply yet",
    "PREPARE_REQUIRED": "time to hand over",
}
_WINDOWS = {"host": "reported", "operator": "given", "assumed": "assumed"}
_RUNGS = {
    "drop-oldest-turns": "drop oldest work",
    "remove-superseded": "cut repeated output",
    "hand-over": "add the note",
}
_LOSSES = {
    "client boilerplate": "the agent's own instructions",
    "opaque records": "notices for its own server",
}


def about(precision: str) -> str:
    """The sign in front of a figure that is not exact."""
    return "" if precision == "EXACT" else "~"


def percent(pressure: Pressure) -> str:
    return f"{about(pressure.precision)}{pressure.utilization_ratio:.0%}"


def estimate(tokens: int) -> str:
    return f"~{rounded(tokens)}"


def provenance(pressure: Pressure) -> str:
    """`175,730 tokens, reported · 200k window, assumed`."""
    is_exact = pressure.tokens_precision == "EXACT"
    used = (
        f"{pressure.used_tokens:,} tokens, reported"
        if is_exact
        else f"{estimate(pressure.used_tokens)} tokens, estimated"
    )
    return f"{used} · {rounded(pressure.window_tokens)} window, {_WINDOWS[pressure.window_source]}"


def fullness(pressure: Pressure) -> str:
    return f"{percent(pressure)} full: {provenance(pressure)}"


def certainty(pressure: Pressure) -> str:
    """Why the share is exact, or is not, with the protocol's word for that."""
    if pressure.precision == "EXACT":
        why = "The tokens and the window are both known, so the share is exact"
    elif pressure.tokens_precision == "EXACT":
        why = "The agent reported the tokens, but the window is assumed, so the share is an estimate"
    else:
        low, high = pressure.used_tokens_range
        why = f"The tokens are an estimate, likely {low:,} to {high:,}, and so is the share"
    return f"{why} ({pressure.precision})."


def gate(state: str, standing: Standing) -> str:
    """It looks only at the window, so beside another trouble it says no more than that."""
    is_beside = state == "NOT_REQUIRED" and standing.is_trouble
    return f"{'the window is not the trouble' if is_beside else GATE_STATES[state]} ({state})"


def history(report: Report, target: str) -> str:
    """The size that the ladder starts from, which is not that of the window's contents, and why."""
    context, before = report.context, estimate(report.context.tokens_before)
    if context.steps[0].units:
        start = f"The agent's summary cannot be used, so the export starts from all that it replaced: {before} tokens"
    elif any(finding.code == "RESTORED" for finding in report.findings):
        start = f"What an earlier export took out comes back first, which makes {before} tokens"
    else:
        start = f"Without overhead and reasoning, the history is {before} tokens"
    after = estimate(context.tokens_after)
    cut = f" It is cut to {after}." if context.tokens_after < context.tokens_before and after != before else ""
    return f"{start}{f', as {target} counts them' if context.is_for_an_agent else ''}.{cut}"


def trouble(advice: Advice, report: Report, now: datetime) -> str:
    returns = until(report.quota, now) if report.verdict is Verdict.QUOTA_OUT else ""
    return f"{advice.trouble} until {returns}" if returns else advice.trouble


def diagnosis(report: Report) -> list[str]:
    """What became of the last request, if it got an error for an answer."""
    if not (found := report.diagnosis or (None if report.quota.exhausted else report.failure)):
        return [f"The last request met a limit. {said(words)}"] if (words := report.quota.server_message) else []
    cause = report.diagnosis and report.diagnosis.cause
    where = f"The cause is {cause.what} on line {cause.line:,}." if cause else ""
    return [*filter(None, (found.headline, said(found.server_message), where, found.remedy))]


def said(server_message: str) -> str:
    return f"It said: {server_message}" if server_message else ""


def until(quota: Quota, now: datetime) -> str:
    """When the quota comes back, in local time."""
    return f"{'~' if quota.reset_assumed else ''}{on_the_clock(quota.resets_at, now)}" if quota.resets_at else ""


def limit(quota: Quota, now: datetime) -> str:
    """`out until 15:00`. Empty unless the session stopped on a limit."""
    whose = f"{quota.model} " if quota.model else ""
    if quota.back_since:
        return (
            f"{whose}may be back: its reset is assumed"
            if quota.reset_assumed
            else f"{whose}reset {ago(quota.back_since, now)}"
        )
    if quota.needs_payment:
        return f"{whose}out until it is paid for"
    return f"{whose}out until {until(quota, now)}" if quota.exhausted else ""


def age(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return ""
    minutes = int((now - moment).total_seconds() // 60)
    units = ((525_600, "y"), (1440, "d"), (60, "h"), (1, "m"))
    return next((f"{minutes // size}{unit}" for size, unit in units if minutes >= size), "now")


def title(session: SessionInfo) -> str:
    return session.title or session.id


def project(session: SessionInfo) -> str:
    return name_of(session.cwd.rstrip("/\\"))


def label(text: str, session: SessionInfo) -> str:
    """`text` with the paths in it relative to the project."""
    return without_folder(text, session.cwd)


def origin(session: SessionInfo) -> str:
    model = (session.model or "").removeprefix(f"{session.provider}-")
    return " · ".join(filter(None, (session.runs_in, model, "subagent" if session.subagent else "")))


def sizes(context: ContextInfo) -> str:
    after = f" → ~{context.tokens_after:,}" if context.tokens_after != context.tokens_before else ""
    return f"~{context.tokens_before:,}{after} of {context.budget_tokens:,} tokens"


def resuming(context: ContextInfo) -> dict[str, list[str]]:
    """What the new session runs on, may do and is told, under the heading of each."""
    withheld = (f"not carried, since it is personal (--personal-rules): {path}" for path in context.rules_withheld)
    return {
        "Model": [context.model or "whichever the agent chooses"],
        "Mode": [context.permissions],
        "Limits": ["; ".join(context.restrictions)] if context.restrictions else [],
        "Rules": [*(f"carried: {path}" for path in context.rules_carried), *withheld],
    }


def rung_name(step: StepInfo) -> str:
    return _RUNGS.get(step.rung) or step.rung.replace("-", " ")


def effect(step: StepInfo) -> str:
    if not step.units:
        return "nothing to do"
    entries = counted(step.entries, "entry")
    return (
        f"{'saves' if step.saved_tokens > 0 else 'adds'} {estimate(abs(step.saved_tokens))} in {entries}"
        if step.saved_tokens
        else entries
    )


def loss(lost: Loss) -> str:
    return f"{lost_things(lost)}: {lost.why}"


def lost_things(lost: Loss) -> str:
    return f"{_LOSSES.get(lost.what, lost.what)} ({lost.count:,})"


def left_behind(context: ContextInfo) -> str:
    return f"Not carried: {', '.join(map(lost_things, context.losses))}."


def prompts_kept(report: Report) -> str:
    kept, masked = report.context.prompts_kept, ", apart from secrets" if report.context.secrets_masked else ""
    return f"It keeps {kept:,} of your {counted(report.history.turns, 'prompt')} word for word{masked}."


def by_code(findings: Iterable[Finding]) -> list[tuple[Finding, str]]:
    """The first finding of each code, with its message and how many more there are like it."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(finding.code if finding.line else finding, []).append(finding)
    return [
        (first, f"{first.message}{f' {len(rest):,} more like it.' if rest else ''}") for first, *rest in alike.values()
    ]


def place(finding: Finding) -> str:
    return f"{finding.code}, line {finding.line}" if finding.line else finding.code


def quota_used(quota: Quota) -> str:
    """`98% of 5h, 41% of 7d`."""
    return ", ".join(f"{window.used_percent:.0f}% of {period_of(window)}" for window in quota.windows)


def period_of(window: QuotaWindow) -> str:
    return f"{period(window.minutes)} ({window.name})" if window.name else period(window.minutes)


def quota_seen(quota: Quota, now: datetime) -> str:
    seen = quota.windows_observed_at
    return f"{quota_used(quota)}, as the agent reported {ago(seen, now)}" if seen else ""


def window_seen(pressure: Pressure, now: datetime) -> str:
    seen = pressure.window_observed_at
    return f"The agent's status line gave that window {ago(seen, now)}." if seen else ""


def ago(moment: datetime, now: datetime) -> str:
    since = age(moment, now)
    return "just now" if since == "now" else f"{since} ago"


_MANY_TURNS = 99
_LONGEST_ROUTE = 3
_ORIGIN = re.compile(r" \(from \S+ \S+\)$")
_UNSAID = ("RESTORED", "REQUEST_REFUSED", "REQUEST_FAILED")
"""The reason tells of these, or they take nothing away."""


def row_fullness(row: Row) -> str:
    return f"{percent(row.pressure):>5}{'?' if row.provisional else ' '}" if row.pressure else ""


def row_growth(row: Row) -> str:
    return f"+{rounded(row.growth.tokens_per_turn)}" if row.growth else ""


def row_turns_left(row: Row) -> str:
    if row.growth is None:
        return ""
    return f"~{row.growth.turns_left}" if row.growth.turns_left <= _MANY_TURNS else f">{_MANY_TURNS}"


def row_quota(row: Row, now: datetime) -> str:
    """When it comes back, if it is out; or else how much of the fullest period is used."""
    if row.quota and row.quota.exhausted:
        return f"to {until(row.quota, now)}" if row.quota.resets_at else "out"
    return f"{row.quota.fullest.used_percent:.0f}%" if row.quota and row.quota.fullest else ""


def row_title(row: Row) -> str:
    """A head stands for its thread, and the other sessions hang below it."""
    return work_title(row.session) if row.thread.head else f"↳ {work_title(row.session)}"


def work_title(session: SessionInfo) -> str:
    return _ORIGIN.sub("", title(session)) if session.exported_from else title(session)


def growth(pace: Growth) -> str:
    left = pace.turns_left
    room = f"over {_MANY_TURNS} more turns" if left > _MANY_TURNS else f"~{counted(left, 'more turn')}"
    return f"{estimate(pace.tokens_per_turn)} tokens a turn, {f'room for {room}' if left else 'no room for another'}"


def route(row: Row) -> str:
    """`claude → codex`. Of a long one, the ends."""
    names = row.route or (row.session.runs_in,)
    return " → ".join(names if len(names) <= _LONGEST_ROUTE else (names[0], "…", names[-1]))


def work(chosen: Work, now: datetime) -> str:
    """One of several to choose from."""
    head, source = chosen.head.row(chosen.thread.place_of(chosen.head)), chosen.source.row()
    facts = route(head), ago(head.session.last_active or now, now), source.verdict, head.session.id[:8]
    return f"{clip(work_title(head.session), 44)}  ({', '.join(facts)})"


def going(decided: Going, session: SessionInfo) -> Iterator[str]:
    """What `go` does with the work of a session and why; how the agent starts; and what the person has to know."""
    yield f"{clip(work_title(session), 60).rstrip('.')}: {decided.reason}"
    facts = {"Model": decided.model, "Mode": decided.permissions, "Window": decided.context and start(decided.context)}
    yield from (f"{label}: {fact}" for label, fact in facts.items() if fact)
    yield from (f"! {warning}" for warning in warnings(decided))


def warnings(decided: Going) -> list[str]:
    """Several about single records are only counted."""
    findings = [finding for finding in decided.findings if finding.code not in _UNSAID]
    if len(of_records := [finding for finding in findings if finding.line and finding.code != "QUOTA_OUT"]) <= 1:
        return [finding.message for finding in findings]
    command = command_line(["ctxladder", "report", decided.from_session_id or str(decided.session_id)])
    others = (finding.message for finding in findings if finding not in of_records)
    return [*others, f"{len(of_records):,} findings about single records; `{command}` lists them."]


def start(context: ContextInfo) -> str:
    return f"{context.gain}{'; `ctxladder search` finds what was cut' if context.kind == 'shrunk' else ''}"


def as_of(moment: datetime, now: datetime) -> str:
    return f"as of {ago(moment, now)}"
