"""The gate, capsule, inventory and plan protocols."""

from ctxladder_core.gate.capsule import Capsule, FieldUse
from ctxladder_core.gate.decision import Decision, GateResult, evaluate_gate
from ctxladder_core.planning.authorization import Permission, PlanStatus, ValidatedPlan
from ctxladder_core.planning.inventory import Snapshot, Unit, UnitKind
from ctxladder_core.planning.plan import Action, PlanDecision
from ctxladder_core.planning.review import savings
from ctxladder_core.usecases.protocol_files import (
    check_plan_file,
    read_gate_request,
    read_inventory,
    read_plan_text,
    read_snapshot,
    verify_capsule_file,
    write_plan,
)

__all__ = [
    "Action",
    "Capsule",
    "Decision",
    "FieldUse",
    "GateResult",
    "Permission",
    "PlanDecision",
    "PlanStatus",
    "Snapshot",
    "Unit",
    "UnitKind",
    "ValidatedPlan",
    "check_plan_file",
    "evaluate_gate",
    "read_gate_request",
    "read_inventory",
    "read_plan_text",
    "read_snapshot",
    "savings",
    "verify_capsule_file",
    "write_plan",
]
