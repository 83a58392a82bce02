"""The gate. Pressure alone never allows a hand-over, and the first condition that fails decides."""

import hashlib
from collections.abc import Callable
from enum import StrEnum
from typing import Any, Final

import rfc8785
from msgspec import Struct

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError

INVALID_INPUT: Final = "INVALID_INPUT"
CHECKPOINT_BYTES: Final = 256 * 1024


class Precision(StrEnum):
    ESTIMATED = "ESTIMATED"
    EXACT = "EXACT"


class PressureSource(StrEnum):
    HOST_NATIVE = "HOST_NATIVE"
    CARRIER_ESTIMATE = "CARRIER_ESTIMATE"
    DEVSPACE_ESTIMATE = "DEVSPACE_ESTIMATE"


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


class Decision(Document, kw_only=True, omit_defaults=True):
    state: GateState
    compact_required: bool
    safe_to_prepare: bool
    reason: str
    remedy: str | None
    source_epoch: int
    prepare_at_ratio: float
    checkpoint_hash: str | None = None
    conditions: tuple[Condition, ...]


class Situation(Struct, frozen=True):
    """All that the gate decides on."""

    share: float
    """Of the window."""
    threshold: float
    epoch: int
    checkpoint: Any
    """Only a JSON object counts as one."""
    is_busy: bool
    is_unreconciled: bool
    is_disabled: bool = False


class _Rule(Struct, frozen=True):
    condition: str
    fails: Callable[[Situation], bool]
    state: GateState
    reason: str
    remedy: str | None


_RULES = (
    _Rule(
        "pressure has reached the threshold",
        lambda situation: situation.share < situation.threshold,
        GateState.NOT_REQUIRED,
        "The pressure is below the threshold.",
        None,
    ),
    # Ahead of busy, because waiting cannot settle a call whose outcome was lost.
    _Rule(
        "every effect is known",
        lambda situation: situation.is_unreconciled,
        GateState.BLOCKED_RECONCILIATION,
        "The outcome of earlier work is unknown.",
        "Check what the open calls or the pending continuation did before any hand-over.",
    ),
    _Rule(
        "the worker is enabled",
        lambda situation: situation.is_disabled,
        GateState.BLOCKED_DISABLED,
        "The worker is disabled.",
        "Enable the worker in its host.",
    ),
    _Rule(
        "no turn is running",
        lambda situation: situation.is_busy,
        GateState.WAIT_SAFE_BOUNDARY,
        "The worker is in the middle of a task.",
        "Wait for the turn to end, or stop the client.",
    ),
    _Rule(
        "there is a checkpoint",
        lambda situation: not isinstance(situation.checkpoint, dict),
        GateState.BLOCKED_CHECKPOINT,
        "There is no checkpoint to continue from.",
        "Let the worker finish one reply or call.",
    ),
)
_READY = "The pressure has reached the threshold, and the worker is at a safe boundary."


def decide(situation: Situation) -> Decision:
    """Return the gate's verdict, with every condition and whether it holds."""
    fails = [rule.fails(situation) for rule in _RULES]
    first = _RULES[fails.index(True)] if any(fails) else None
    return Decision(
        state=first.state if first else GateState.PREPARE_REQUIRED,
        compact_required=not fails[0],
        safe_to_prepare=first is None,
        reason=first.reason if first else _READY,
        remedy=first.remedy if first else None,
        source_epoch=situation.epoch,
        prepare_at_ratio=situation.threshold,
        checkpoint_hash=None if first else checkpoint_hash(situation.checkpoint),
        conditions=tuple([Condition(rule.condition, not failed) for rule, failed in zip(_RULES, fails, strict=True)]),
    )


def checkpoint_hash(checkpoint: Any) -> str:
    path = "$.worker.checkpoint"
    try:
        canonical = rfc8785.dumps(checkpoint)
    except rfc8785.CanonicalizationError:
        raise invalid(path, "holds a value that has no canonical JSON form") from None
    if len(canonical) > CHECKPOINT_BYTES:
        raise invalid(path, f"is {len(canonical):,} bytes; the bound is {CHECKPOINT_BYTES:,}")
    return hashlib.sha256(canonical).hexdigest()


def invalid(path: str, sentence: str) -> InputError:
    return InputError(INVALID_INPUT, f"{path}: {sentence}", path)
