"""What a host says about a worker, and the capsule that a replacement needs: bounded, hashed, and free of secrets.

A capsule is built and verified by the same checks, so that we never emit one that a consumer would refuse.
"""

import hashlib
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Annotated, Any, Final, Literal, Self

import rfc8785
from pydantic import Field, StrictBool, model_validator

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError, Refusal
from ctxladder_core.base.instants import instant
from ctxladder_core.protocols.capsule_secrets import find_secret, find_strict_secret
from ctxladder_core.protocols.documents import Count, Filled, Input, Timestamp, load_json, validate
from ctxladder_core.protocols.gate import (
    INVALID_INPUT,
    Decision,
    Precision,
    PressureSource,
    Situation,
    checkpoint_hash,
    decide,
    invalid,
)


class WorkerState(StrEnum):
    AVAILABLE = "AVAILABLE"
    BUSY = "BUSY"
    DISABLED = "DISABLED"
    RECONCILE_REQUIRED = "RECONCILE_REQUIRED"


Threshold = Annotated[float, Field(strict=True, gt=0, le=1)]


class PressureSignal(Input):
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


class Worker(Input):
    id: Filled
    swarm_id: Filled
    lifecycle_state: WorkerState
    current_task_id: Filled | None = None
    continuation_epoch: Count
    checkpoint: Any = None
    """Only a JSON object counts as one."""


class GateRequest(Input):
    """A worker, its pressure, and the texts from which its capsule would be built."""

    worker: Worker
    pressure: PressureSignal
    prepare_at_ratio: Threshold
    has_pending_continuation: StrictBool = False
    has_unknown_effect: StrictBool = False
    role_instructions: str
    context_summary: str
    task_refs: tuple[str, ...] = ()
    result_refs: tuple[str, ...] = ()
    evidence_refs: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()
    claim_ceiling: str
    created_at: Timestamp

    def situation(self) -> Situation:
        worker, state = self.worker, self.worker.lifecycle_state
        has_open_effects = self.has_unknown_effect or self.has_pending_continuation
        return Situation(
            self.pressure.utilization_ratio,
            self.prepare_at_ratio,
            worker.continuation_epoch,
            worker.checkpoint,
            is_busy=state is WorkerState.BUSY or worker.current_task_id is not None,
            is_unreconciled=has_open_effects or state is WorkerState.RECONCILE_REQUIRED,
            is_disabled=state is WorkerState.DISABLED,
        )


def parse_gate_request(source: str | bytes) -> GateRequest:
    """Read a gate request from JSON text, or raise an InputError with the code `INVALID_INPUT`."""
    return validate(GateRequest, load_json(source, INVALID_INPUT), INVALID_INPUT)


SCHEMA: Final = "chat_swarm.worker_auto_compact_capsule.v1"
KIB: Final = 1024
WHOLE_BYTES: Final = 48 * KIB

TEXT_BYTES: Final = {
    "swarmId": 256,
    "workerId": 256,
    "pressure.provenance": 2 * KIB,
    "roleInstructions": 8 * KIB,
    "contextSummary": 16 * KIB,
    "taskRefs": 512,
    "resultRefs": 512,
    "evidenceRefs": 512,
    "blockers": 2 * KIB,
    "claimCeiling": 2 * KIB,
}
"""The bound of each text, or of each item of a list, in UTF-8 bytes."""
LIST_ITEMS: Final = {"taskRefs": 32, "resultRefs": 32, "evidenceRefs": 32, "blockers": 16}

_Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Capsule(Input):
    """What a replacement worker is told. It is context only, and grants nothing."""

    schema_name: Literal["chat_swarm.worker_auto_compact_capsule.v1"] = Field(alias="schema")
    swarm_id: Filled
    worker_id: Filled
    source_epoch: Count
    checkpoint_hash: _Hash
    pressure: PressureSignal
    prepare_at_ratio: Threshold
    role_instructions: Filled
    context_summary: Filled
    summary_authority: Literal["CONTEXT_ONLY"]
    task_refs: tuple[Filled, ...]
    result_refs: tuple[Filled, ...]
    evidence_refs: tuple[Filled, ...]
    blockers: tuple[Filled, ...]
    claim_ceiling: Filled
    created_at: Timestamp
    capsule_hash: _Hash


class Intent(Document, kw_only=True):
    """A request for a replacement. It names no target and permits nothing."""

    kind: Literal["REQUEST_REPLACEMENT_CARRIER"] = "REQUEST_REPLACEMENT_CARRIER"
    authority: Literal["NON_AUTHORIZING"] = "NON_AUTHORIZING"
    swarm_id: str
    worker_id: str
    source_epoch: int
    capsule_hash: str

    @classmethod
    def of(cls, capsule: Capsule) -> "Intent":
        return cls(
            swarm_id=capsule.swarm_id,
            worker_id=capsule.worker_id,
            source_epoch=capsule.source_epoch,
            capsule_hash=capsule.capsule_hash,
        )


class FieldUse(Document):
    """One bounded field of a capsule, against its bound."""

    name: str
    texts: tuple[str, ...]
    used: int
    bound: int
    unit: Literal["bytes", "items"]


class GateResult(Document):
    decision: Decision
    capsule: Capsule | None
    replacement_intent: Intent | None


def evaluate_gate(request: GateRequest) -> GateResult:
    """Decide and, only if it is safe to prepare, build the capsule and state the intent."""
    refuse_secrets(request)
    decision = decide(request.situation())
    if not decision.safe_to_prepare:
        return GateResult(decision=decision, capsule=None, replacement_intent=None)
    capsule = build_capsule(request)
    return GateResult(decision=decision, capsule=capsule, replacement_intent=Intent.of(capsule))


def build_capsule(request: GateRequest) -> Capsule:
    """Build the capsule of a request that passed the gate. Texts and lists go in as given."""
    worker = request.worker
    fields = request.model_dump(mode="json", exclude={"worker", "has_pending_continuation", "has_unknown_effect"})
    fields |= {
        "schema": SCHEMA,
        "swarmId": worker.swarm_id,
        "workerId": worker.id,
        "sourceEpoch": worker.continuation_epoch,
        "checkpointHash": checkpoint_hash(worker.checkpoint),
        "summaryAuthority": "CONTEXT_ONLY",
    }
    return _checked(fields | {"capsuleHash": hashlib.sha256(rfc8785.dumps(fields)).hexdigest()})


def verify_capsule(source: str | bytes | Capsule) -> Capsule:
    """The consumer's check. Raises InputError if `source` is not JSON, and Refusal on any other fault."""
    data = source.to_json() if isinstance(source, Capsule) else load_json(source, "MALFORMED_JSON")
    try:
        return _checked(data)
    except InputError as error:
        raise Refusal("INVALID_CAPSULE", error.message, error.path) from None


def refuse_secrets(request: GateRequest) -> None:
    worker = request.worker
    fields = request.model_dump(mode="json", exclude={"worker"})
    _check_secrets(fields | {"swarmId": worker.swarm_id, "workerId": worker.id}, find_secret)


def field_use(capsule: Capsule) -> tuple[FieldUse, ...]:
    """Each bounded field with its size, and last the capsule as a whole."""
    fields = capsule.to_json()
    uses = []
    for name, bound in TEXT_BYTES.items():
        value = _field(fields, name)
        if name in LIST_ITEMS:
            uses.append(FieldUse(name=name, texts=tuple(value), used=len(value), bound=LIST_ITEMS[name], unit="items"))
        else:
            uses.append(FieldUse(name=name, texts=(value,), used=len(value.encode()), bound=bound, unit="bytes"))
    whole = FieldUse(name="whole capsule", texts=(), used=len(_canonical(fields)), bound=WHOLE_BYTES, unit="bytes")
    return (*uses, whole)


def _checked(data: Any) -> Capsule:
    capsule = validate(Capsule, data, INVALID_INPUT)
    for name, most in LIST_ITEMS.items():
        if len(data[name]) > most:
            raise invalid(f"$.{name}", f"has {len(data[name])} items; the bound is {most}")
    for name, path, text in _texts(data):
        if len(text.encode()) > TEXT_BYTES[name]:
            raise invalid(path, f"is {len(text.encode()):,} bytes; the bound is {TEXT_BYTES[name]:,}")
    _check_secrets(data, find_strict_secret)
    if instant(capsule.created_at) < instant(capsule.pressure.observed_at):
        raise invalid("$.createdAt", "is before pressure.observedAt")
    canonical = _canonical(data)
    if len(canonical) > WHOLE_BYTES:
        raise invalid("$", f"the capsule is {len(canonical):,} bytes; the bound is {WHOLE_BYTES:,}")
    if hashlib.sha256(canonical).hexdigest() != capsule.capsule_hash:
        raise invalid("$.capsuleHash", "does not match the other fields")
    return capsule


def _check_secrets(fields: dict[str, Any], find: Callable[[str], str | None]) -> None:
    for _, path, text in _texts(fields):
        if kind := find(text):
            raise invalid(path, f"holds what looks like {kind}")


def _canonical(fields: dict[str, Any]) -> bytes:
    return rfc8785.dumps({name: value for name, value in fields.items() if name != "capsuleHash"})


def _field(fields: Any, name: str) -> Any:
    for step in name.split("."):
        fields = fields[step]
    return fields


def _texts(fields: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Every free text of a capsule: its field, its path, and itself."""
    for name in TEXT_BYTES:
        value = _field(fields, name)
        if name in LIST_ITEMS:
            yield from ((name, f"$.{name}[{index}]", text) for index, text in enumerate(value))
        else:
            yield name, f"$.{name}", value
