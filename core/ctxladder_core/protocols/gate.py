"""The gate. Pressure alone never allows a hand-over, and the first condition that fails decides."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache

from msgspec import Struct
from pydantic import Field

from ctxladder_core.protocols.capsule import Capsule, Intent, build_capsule, checkpoint_hash, refuse_secrets
from ctxladder_core.protocols.documents import Document
from ctxladder_core.protocols.request import GateRequest, Situation, WorkerState


class GateState(StrEnum):
    NOT_REQUIRED = "NOT_REQUIRED"
    BLOCKED_RECONCILIATION = "BLOCKED_RECONCILIATION"
    BLOCKED_DISABLED = "BLOCKED_DISABLED"
    WAIT_SAFE_BOUNDARY = "WAIT_SAFE_BOUNDARY"
    BLOCKED_CHECKPOINT = "BLOCKED_CHECKPOINT"
    PREPARE_REQUIRED = "PREPARE_REQUIRED"


class Condition(Document):
    """One line of the gate's checklist."""

    name: str
    met: bool


class Decision(Document):
    state: GateState
    compact_required: bool
    safe_to_prepare: bool
    reason: str
    remedy: str | None
    source_epoch: int
    prepare_at_ratio: float
    checkpoint_hash: str | None = Field(default=None, exclude_if=lambda value: value is None)
    conditions: tuple[Condition, ...]


class GateResult(Document):
    decision: Decision
    capsule: Capsule | None
    replacement_intent: Intent | None


def is_unreconciled(request: Situation) -> bool:
    state = request.worker.lifecycle_state
    return request.has_unknown_effect or request.has_pending_continuation or state is WorkerState.RECONCILE_REQUIRED


def is_busy(request: Situation) -> bool:
    return request.worker.lifecycle_state is WorkerState.BUSY or request.worker.current_task_id is not None


class _Rule(Struct, frozen=True):
    condition: str
    fails: Callable[[Situation], bool]
    state: GateState
    reason: str
    remedy: str | None


_RULES = (
    _Rule(
        "pressure has reached the threshold",
        lambda request: request.pressure.utilization_ratio < request.prepare_at_ratio,
        GateState.NOT_REQUIRED,
        "The pressure is below the threshold.",
        None,
    ),
    # Ahead of busy, because waiting cannot settle a call whose outcome was lost.
    _Rule(
        "every effect is known",
        is_unreconciled,
        GateState.BLOCKED_RECONCILIATION,
        "The outcome of earlier work is unknown.",
        "Check what the open calls or the pending continuation did before any hand-over.",
    ),
    _Rule(
        "the worker is enabled",
        lambda request: request.worker.lifecycle_state is WorkerState.DISABLED,
        GateState.BLOCKED_DISABLED,
        "The worker is disabled.",
        "Enable the worker in its host.",
    ),
    _Rule(
        "no turn is running",
        is_busy,
        GateState.WAIT_SAFE_BOUNDARY,
        "The worker is in the middle of a task.",
        "Wait for the turn to end, or stop the client.",
    ),
    _Rule(
        "there is a checkpoint",
        lambda request: not isinstance(request.worker.checkpoint, dict),
        GateState.BLOCKED_CHECKPOINT,
        "There is no checkpoint to continue from.",
        "Let the worker finish one reply or call.",
    ),
)
_READY = "The pressure has reached the threshold, and the worker is at a safe boundary."


def decide(request: Situation) -> Decision:
    """Return the gate's verdict, with every condition and whether it holds."""
    failing = [rule for rule in _RULES if rule.fails(request)]
    first = failing[0] if failing else None
    return Decision(
        state=first.state if first else GateState.PREPARE_REQUIRED,
        compact_required=first is not _RULES[0],
        safe_to_prepare=first is None,
        reason=first.reason if first else _READY,
        remedy=first.remedy if first else None,
        source_epoch=request.worker.continuation_epoch,
        prepare_at_ratio=request.prepare_at_ratio,
        checkpoint_hash=None if first else checkpoint_hash(request.worker.checkpoint),
        conditions=tuple(_condition(rule.condition, rule not in failing) for rule in _RULES),
    )


@cache
def _condition(name: str, met: bool) -> Condition:
    """Triage decides on thousands of sessions, which share these few."""
    return Condition(name=name, met=met)


def evaluate_gate(request: GateRequest) -> GateResult:
    """Decide and, only if it is safe to prepare, build the capsule and state the intent."""
    refuse_secrets(request)
    decision = decide(request)
    if not decision.safe_to_prepare:
        return GateResult(decision=decision, capsule=None, replacement_intent=None)
    capsule = build_capsule(request)
    return GateResult(decision=decision, capsule=capsule, replacement_intent=Intent.of(capsule))
