"""The core's values as lines of plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import clip, counted
from ctxladder_tui import phrases

if TYPE_CHECKING:
    from ctxladder_core.facade.exporting import Exported
    from ctxladder_core.facade.protocols import Capsule, Decision, GateResult, Snapshot, ValidatedPlan
    from ctxladder_core.facade.reports import ContextInfo, Finding, Report
    from ctxladder_core.facade.triage import Row

_HEADING, _WIDTH = 10, 100


def _section(heading: str, lines: Iterable[str | None]) -> Iterator[str]:
    for line in filter(None, lines):
        # A path or a hash stays in one piece, so that it can be copied.
        pieces = textwrap.wrap(line, _WIDTH - _HEADING, break_long_words=False, break_on_hyphens=False)
        for piece in pieces:
            yield f"{heading:<{_HEADING}}{piece}"
            heading = ""


def _bar(ratio: float, width: int) -> str:
    return ("█" * round(ratio * width)).ljust(width, "░")


def report(found: Report, now: datetime) -> Iterator[str]:
    session, pressure, history = found.session, found.pressure, found.history
    yield from _section("Session", [phrases.title(session), f"{phrases.origin(session)} · {session.id}"])
    yield f"{'':<{_HEADING}}{session.path}"
    meter = f"{_bar(pressure.utilization_ratio, 20)} {phrases.fullness(pressure)}"
    yield from _section("Pressure", [meter, phrases.likely_range(pressure), pressure.provenance])
    out = f"OUT until {phrases.until(found.quota, now)}; `--to` exports to another client"
    yield from _section("Quota", [out if found.quota.exhausted else "no limit is in force"])
    yield from _decision(found.gate)
    kinds = ", ".join(f"{kind} ~{tokens:,}" for kind, tokens in history.tokens_by_kind.items())
    size = f"~{history.tokens:,} tokens in {counted(history.turns, 'turn')}, {counted(history.entries, 'entry')}"
    yield from _section("History", [size, kinds])
    yield from _section("Plan", [f"{stage.name}: {stage.result}" for stage in found.plan_stages])
    yield from _context(found.context)
    verdict = "allowed" if found.export.allowed else "REFUSED"
    yield from _section("Export", [f"{verdict}. {found.export.reason}", found.export.remedy])
    yield from _capsule(found.capsule, found.gate)
    yield from _findings(found.findings)


def exported(result: Exported, stored: bool) -> Iterator[str]:
    yield from _context(result.context)
    if result.left_behind_ref:
        yield from _section("", [f"To read what is left out: ctxladder recall {result.left_behind_ref}"])
    if not stored:
        yield from _section("Store", ["Nothing was stored: what was removed is only in the source."])
    yield from _findings(result.findings)
    yield f"{'Wrote':<{_HEADING}}{result.path}"
    yield from resume(result)


def resume(result: Exported) -> list[str]:
    return ["", "Resume it with:", f"  {result.resume_command}"]


def _context(context: ContextInfo) -> Iterator[str]:
    head = f"to {context.target}, {context.policy}: {context.kind}, {phrases.sizes(context)}"
    steps = (
        f"{number} {phrases.rung_name(step):<20} {f'~{step.tokens_after:,}':>11}  {phrases.effect(step)}"
        for number, step in enumerate(context.steps, 1)
    )
    yield from _section("Ladder", [head, *steps])
    yield from _section("Left out", map(phrases.loss, context.losses))


def _decision(decision: Decision) -> Iterator[str]:
    unmet = "✗" if decision.compact_required else "·"
    checks = (f"{'✓' if condition.met else unmet} {condition.name}" for condition in decision.conditions)
    return _section("Gate", [f"{decision.state}. {decision.reason}", *checks, decision.remedy])


def _capsule(capsule: Capsule | None, decision: Decision) -> Iterator[str]:
    if capsule is None:
        return _section("Capsule", [f"none while the gate is {decision.state}"])
    return _section("Capsule", [capsule.capsule_hash, "`--json` prints it, with its non-authorizing intent."])


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    return _section("Findings", (f"{phrases.place(finding)}: {finding.message}" for finding in findings))


def gate(result: GateResult) -> Iterator[str]:
    yield from _decision(result.decision)
    yield from _capsule(result.capsule, result.decision)


def snapshot(found: Snapshot) -> Iterator[str]:
    size = f"{counted(len(found.units), 'unit')}, ~{found.total_tokens:,} tokens"
    yield from _section("Inventory", [found.inventory.id, found.inventory.fingerprint, size])
    for unit in found.units:
        facts = f"{unit.kind:<16} {unit.tokens:>8,} {unit.authority:<15} {unit.recoverability:<11}"
        protection = "".join(f"[{reason}] " for reason in unit.protected_reasons)
        yield f"{unit.id} {facts} {protection}{clip(unit.label, 60)}"


def validated(plan: ValidatedPlan) -> Iterator[str]:
    from ctxladder_core.facade.protocols import savings

    yield from _section("Plan", [f"{plan.plan_id}: {' '.join((plan.status, *plan.reason_codes))}"])
    yield from _section("Tokens", [savings(plan.runtime)])
    explicit = [decision for decision in plan.decisions if decision.importance]
    for decision in explicit:
        verdict = " ".join((decision.permission, *decision.reason_codes))
        yield f"{decision.unit_id} {decision.proposed_action:<16} {verdict}"
    yield f"{counted(len(plan.decisions) - len(explicit), 'unit')} kept by default."


def table(rows: Sequence[Row], now: datetime) -> Iterator[str]:
    if not rows:
        yield "No session passes the filters."
        return
    layout = "{:<13} {:<7} {:>4} {:<17} {:<13} {:<15} {:<16} {}".format
    yield layout("ID", "CLIENT", "AGE", "PRESSURE", "QUOTA UNTIL", "VERDICT", "PROJECT", "TITLE")
    for row in rows:
        session, pressure = row.session, row.pressure
        full = f"{_bar(pressure.utilization_ratio, 10)} {phrases.percent(pressure):>5}" if pressure else ""
        yield layout(
            session.id[:13],
            session.provider,
            phrases.age(session.last_active, now),
            full + "?" * row.provisional,
            phrases.until(row.quota, now) if row.quota else "",
            row.condition,
            clip(phrases.project(session), 16),
            row.error or "↳ " * bool(session.exported_from) + clip(phrases.title(session), 60),
        )
    yield f"~ estimated   {phrases.PROVISIONAL}"


def no_sessions(folders: Iterable[Path]) -> Iterator[str]:
    yield "No sessions found. Looked in:"
    yield from (f"  {folder}" for folder in folders)
    yield "`ctxladder demo` shows what the tool does."
