"""What a host says about a worker."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, model_validator

from ctxladder_core.protocols.documents import Count, Document, Filled, Timestamp, load_json, validate

INVALID_INPUT = "INVALID_INPUT"


class Precision(StrEnum):
    ESTIMATED = "ESTIMATED"
    EXACT = "EXACT"


class PressureSource(StrEnum):
    HOST_NATIVE = "HOST_NATIVE"
    CARRIER_ESTIMATE = "CARRIER_ESTIMATE"
    DEVSPACE_ESTIMATE = "DEVSPACE_ESTIMATE"


class WorkerState(StrEnum):
    AVAILABLE = "AVAILABLE"
    BUSY = "BUSY"
    DISABLED = "DISABLED"
    RECONCILE_REQUIRED = "RECONCILE_REQUIRED"


Threshold = Annotated[float, Field(strict=True, gt=0, le=1)]


class PressureSignal(Document):
    """How full a context is, and how that is known."""

    precision: Precision
    source: PressureSource
    utilization_ratio: Annotated[float, Field(strict=True, ge=0, le=1)]
    provenance: Filled
    observed_at: Timestamp

    @model_validator(mode="after")
    def _only_the_host_is_exact(self) -> Self:
        if self.precision is Precision.EXACT and self.source is not PressureSource.HOST_NATIVE:
            raise ValueError("precision may be EXACT only if the source is HOST_NATIVE")
        return self


class Worker(Document):
    id: Filled
    swarm_id: Filled
    lifecycle_state: WorkerState
    current_task_id: Filled | None = None
    continuation_epoch: Count
    checkpoint: Any = None
    """Only a JSON object counts as one."""


class Situation(Document):
    """All that the gate decides on."""

    worker: Worker
    pressure: PressureSignal
    prepare_at_ratio: Threshold
    has_pending_continuation: StrictBool = False
    has_unknown_effect: StrictBool = False


class GateRequest(Situation):
    """A worker, its pressure, and the texts from which its capsule would be built."""

    role_instructions: str
    context_summary: str
    task_refs: tuple[str, ...] = ()
    result_refs: tuple[str, ...] = ()
    evidence_refs: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()
    claim_ceiling: str
    created_at: Timestamp


def parse_gate_request(source: str | bytes) -> GateRequest:
    """Read a gate request from JSON text, or raise an InputError with the code `INVALID_INPUT`."""
    return validate(GateRequest, load_json(source, INVALID_INPUT), INVALID_INPUT)
