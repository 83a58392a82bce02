"""The protocols' documents, as lines of plain text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import clip, counted
from ctxladder_tui.cli.printed.layout import section
from ctxladder_tui.cli.printed.reports import capsule_lines, decision_lines

if TYPE_CHECKING:
    from ctxladder_core.facade.protocols import GateResult, Snapshot, ValidatedPlan


def gate(result: GateResult) -> Iterator[str]:
    yield from decision_lines(result.decision)
    yield from capsule_lines(result.capsule, result.decision)


def snapshot(found: Snapshot) -> Iterator[str]:
    size = f"{counted(len(found.units), 'unit')}, ~{found.total_tokens:,} tokens"
    yield from section("Inventory", [found.inventory.id, found.inventory.fingerprint, size])
    for unit in found.units:
        facts = f"{unit.kind:<16} {unit.tokens:>8,} {unit.authority:<15} {unit.recoverability:<11}"
        protection = "".join(f"[{reason}] " for reason in unit.protected_reasons)
        yield f"{unit.id} {facts} {protection}{clip(unit.label, 60)}"


def validated(plan: ValidatedPlan) -> Iterator[str]:
    from ctxladder_core.facade.protocols import savings

    yield from section("Plan", [f"{plan.plan_id}: {' '.join((plan.status, *plan.reason_codes))}"])
    yield from section("Tokens", [savings(plan.runtime)])
    explicit = [decision for decision in plan.decisions if decision.importance]
    for decision in explicit:
        verdict = " ".join((decision.permission, *decision.reason_codes))
        yield f"{decision.unit_id} {decision.proposed_action:<16} {verdict}"
    yield f"{counted(len(plan.decisions) - len(explicit), 'unit')} kept by default."
