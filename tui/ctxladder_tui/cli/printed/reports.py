"""A report, as lines of plain text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import counted
from ctxladder_tui import phrases
from ctxladder_tui.cli.printed.layout import HEADING, bar, section

if TYPE_CHECKING:
    from ctxladder_core.facade.protocols import Capsule, Decision
    from ctxladder_core.facade.reports import ContextInfo, Finding, Report


def report(found: Report, now: datetime) -> Iterator[str]:
    session, pressure, history = found.session, found.pressure, found.history
    yield from section("Session", [phrases.title(session), f"{phrases.origin(session)} · {session.id}"])
    yield f"{'':<{HEADING}}{session.path}"
    meter = f"{bar(pressure.utilization_ratio, 20)} {phrases.fullness(pressure)}"
    yield from section("Pressure", [meter, phrases.likely_range(pressure), pressure.provenance])
    out = f"OUT until {phrases.until(found.quota, now)}; `--to` exports to another client"
    yield from section("Quota", [out if found.quota.exhausted else "no limit is in force"])
    yield from decision_lines(found.gate)
    kinds = ", ".join(f"{kind} ~{tokens:,}" for kind, tokens in history.tokens_by_kind.items())
    size = f"~{history.tokens:,} tokens in {counted(history.turns, 'turn')}, {counted(history.entries, 'entry')}"
    yield from section("History", [size, kinds])
    yield from section("Plan", [f"{stage.name}: {stage.result}" for stage in found.plan_stages])
    yield from context_lines(found.context)
    verdict = "allowed" if found.export.allowed else "REFUSED"
    yield from section("Export", [f"{verdict}. {found.export.reason}", found.export.remedy])
    yield from capsule_lines(found.capsule, found.gate)
    yield from finding_lines(found.findings)


def context_lines(context: ContextInfo) -> Iterator[str]:
    head = f"to {context.target}, {context.policy}: {context.kind}, {phrases.sizes(context)}"
    steps = (
        f"{number} {phrases.rung_name(step):<20} {f'~{step.tokens_after:,}':>11}  {phrases.effect(step)}"
        for number, step in enumerate(context.steps, 1)
    )
    yield from section("Ladder", [head, *steps])
    yield from section("Left out", map(phrases.loss, context.losses))


def decision_lines(decision: Decision) -> Iterator[str]:
    unmet = "✗" if decision.compact_required else "·"
    checks = (f"{'✓' if condition.met else unmet} {condition.name}" for condition in decision.conditions)
    return section("Gate", [f"{decision.state}. {decision.reason}", *checks, decision.remedy])


def capsule_lines(capsule: Capsule | None, decision: Decision) -> Iterator[str]:
    if capsule is None:
        return section("Capsule", [f"none while the gate is {decision.state}"])
    return section("Capsule", [capsule.capsule_hash, "`--json` prints it, with its non-authorizing intent."])


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    return section("Findings", (f"{phrases.place(finding)}: {finding.message}" for finding in findings))
