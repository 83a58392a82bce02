"""The commands of the protocols: `inventory`, `plan check`, `gate` and `capsule verify`."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from ctxladder_core.base.documents import plain
from ctxladder_core.base.text import clip, counted
from ctxladder_core.protocols.authorization import PlanStatus
from ctxladder_core.protocols.capsule import evaluate_gate
from ctxladder_core.usecases.options import token_count
from ctxladder_core.usecases.protocol_files import (
    check_plan_file,
    read_gate_request,
    read_snapshot,
    verify_capsule_file,
)
from ctxladder_tui.cli.arguments import typed
from ctxladder_tui.cli.flags import add_leaf
from ctxladder_tui.cli.printed import capsule_lines, decision_lines, emit, section

if TYPE_CHECKING:
    from ctxladder_core.protocols.authorization import ValidatedPlan
    from ctxladder_core.protocols.capsule import GateResult
    from ctxladder_core.protocols.inventory import Snapshot


def add_inventory_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a session or an inventory file")
    add_leaf(parser)


def run_inventory(arguments: Namespace) -> int:
    snapshot = read_snapshot(arguments.file, arguments.leaf, arguments.machine)
    if arguments.json and not sys.stdout.isatty():
        sys.stdout.writelines(_json_in_pieces(snapshot))
    else:
        emit(arguments.json, snapshot, _snapshot_lines(snapshot))
    return 0


def add_plan_check_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("plan", type=Path, metavar="PLAN")
    parser.add_argument("--inventory", required=True, metavar="FILE", help="a session or an inventory file")
    add_leaf(parser)
    parser.add_argument(
        "--required-reduction", type=typed(token_count), default=0, metavar="N", help="tokens that it has to save"
    )


def run_plan_check(arguments: Namespace) -> int:
    validated = check_plan_file(
        arguments.plan, arguments.inventory, arguments.leaf, arguments.required_reduction, arguments.machine
    )
    emit(arguments.json, validated, _plan_lines(validated))
    return int(validated.status is PlanStatus.REJECTED)


def add_gate_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("request", type=Path, metavar="REQUEST")


def run_gate(arguments: Namespace) -> int:
    result = evaluate_gate(read_gate_request(arguments.request))
    emit(arguments.json, result, _gate_lines(result))
    return 0


def add_capsule_verify_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def run_capsule_verify(arguments: Namespace) -> int:
    digest = verify_capsule_file(arguments.file).capsule_hash
    emit(arguments.json, {"valid": True, "capsuleHash": digest}, [f"{arguments.file}: valid, {digest}"])
    return 0


def _gate_lines(result: GateResult) -> Iterator[str]:
    yield from decision_lines(result.decision)
    yield from capsule_lines(result.capsule, result.decision)


def _json_in_pieces(snapshot: Snapshot) -> Iterator[str]:
    """As one text, that of a large session would take more memory than the session does."""
    yield json.dumps(plain(structs.replace(snapshot, units=()))).removesuffix("]}")
    for place, unit in enumerate(snapshot.units):
        yield (", " if place else "") + json.dumps(plain(unit))
    yield "]}\n"


def _snapshot_lines(found: Snapshot) -> Iterator[str]:
    size = f"{counted(len(found.units), 'unit')}, ~{found.total_tokens:,} tokens"
    yield from section("Inventory", [found.inventory.id, found.inventory.fingerprint, size])
    for unit in found.units:
        facts = f"{unit.kind:<16} {unit.tokens:>8,} {unit.authority:<15} {unit.recoverability:<11}"
        protection = "".join(f"[{reason}] " for reason in unit.protected_reasons)
        yield f"{unit.id} {facts} {protection}{clip(unit.label, 60)}"


def _plan_lines(plan: ValidatedPlan) -> Iterator[str]:
    from ctxladder_core.protocols.authorization import savings

    yield from section("Plan", [f"{plan.plan_id}: {' '.join((plan.status, *plan.reason_codes))}"])
    yield from section("Tokens", [savings(plan.runtime)])
    explicit = [decision for decision in plan.decisions if decision.importance]
    for decision in explicit:
        verdict = " ".join((decision.permission, *decision.reason_codes))
        yield f"{decision.unit_id} {decision.proposed_action:<16} {verdict}"
    yield f"{counted(len(plan.decisions) - len(explicit), 'unit')} kept by default."
