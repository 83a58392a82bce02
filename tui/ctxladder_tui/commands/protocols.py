"""The commands that other programs speak to: inventory, plan check, gate and capsule verify."""

from argparse import Namespace

from ctxladder_core.files.opening import naming, read_document
from ctxladder_core.files.protocol_files import read_gate_request, read_snapshot
from ctxladder_core.gate.capsule import verify_capsule
from ctxladder_core.gate.decision import evaluate_gate
from ctxladder_core.planning.authorization import PlanStatus, check_plan
from ctxladder_core.planning.plan import parse_plan
from ctxladder_tui.commands import printed
from ctxladder_tui.commands.output import emit


def inventory(arguments: Namespace) -> int:
    snapshot = read_snapshot(arguments.file)
    emit(arguments.json, snapshot.to_json(), printed.snapshot(snapshot))
    return 0


def check(arguments: Namespace) -> int:
    plan = read_document(arguments.plan, parse_plan)
    snapshot = read_snapshot(arguments.inventory)
    with naming(arguments.plan):
        validated = check_plan(plan, snapshot, arguments.required_reduction)
    emit(arguments.json, validated.to_json(), printed.validated(validated))
    return int(validated.status is PlanStatus.REJECTED)


def gate(arguments: Namespace) -> int:
    result = evaluate_gate(read_gate_request(arguments.request))
    emit(arguments.json, result.to_json(), printed.gate(result))
    return 0


def verify(arguments: Namespace) -> int:
    digest = read_document(arguments.file, verify_capsule).capsule_hash
    emit(arguments.json, {"valid": True, "capsuleHash": digest}, [f"{arguments.file}: valid, {digest}"])
    return 0
