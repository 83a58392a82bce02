"""The inventory: context as units, and the snapshot to which a plan is bound."""

import hashlib
import json
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any, Final

import msgspec
import rfc8785
from pydantic import AfterValidator, Field

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.weight import inventory_weight
from ctxladder_core.protocols import session_prefix, unit_id
from ctxladder_core.protocols.documents import Count, Input, Timestamp, load_json, validate
from ctxladder_core.tokens.meter import Meter

INVALID_INVENTORY: Final = "INVALID_INVENTORY"
NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,95}"
PREVIEW_CHARS = 240

UnitId = Annotated[str, Field(pattern=rf"^cu_{NAME}_[0-9]{{6,}}$", max_length=256)]


class UnitKind(StrEnum):
    USER_REQUIREMENT = "USER_REQUIREMENT"
    USER_CONTEXT = "USER_CONTEXT"
    DECISION = "DECISION"
    HYPOTHESIS = "HYPOTHESIS"
    ERROR = "ERROR"
    TEST_RESULT = "TEST_RESULT"
    TOOL_EVIDENCE = "TOOL_EVIDENCE"
    FILE_SNAPSHOT = "FILE_SNAPSHOT"
    REASONING = "REASONING"
    PLAN = "PLAN"
    STATE_TRANSFER = "STATE_TRANSFER"
    MEMORY_REFERENCE = "MEMORY_REFERENCE"


class Authority(StrEnum):
    USER = "USER"
    SOURCE_OF_TRUTH = "SOURCE_OF_TRUTH"
    EVIDENCE = "EVIDENCE"
    DERIVED = "DERIVED"
    SPECULATIVE = "SPECULATIVE"


class Recoverability(StrEnum):
    ARTIFACT = "artifact"
    REPOSITORY = "repository"
    MEMORY = "memory"
    REBUILDABLE = "rebuildable"
    NONE = "none"


class Protection(StrEnum):
    EXPLICIT_USER_CONSTRAINT = "EXPLICIT_USER_CONSTRAINT"
    LATEST_USER_TURN = "LATEST_USER_TURN"
    UNRESOLVED_ERROR = "UNRESOLVED_ERROR"
    UNRESOLVED_HYPOTHESIS = "UNRESOLVED_HYPOTHESIS"
    ACTIVE_DECISION = "ACTIVE_DECISION"
    UNVERIFIED_MODIFICATION = "UNVERIFIED_MODIFICATION"
    NON_RECOVERABLE_EVIDENCE = "NON_RECOVERABLE_EVIDENCE"
    DEPENDENCY_ROOT = "DEPENDENCY_ROOT"


class Relation(StrEnum):
    SUPPORTS = "supports"
    CONTRADICTS = "contradicts"
    DEPENDS_ON = "depends_on"
    SUPERSEDES = "supersedes"


class Lifecycle(StrEnum):
    ACTIVE = "ACTIVE"
    RESOLVED = "RESOLVED"
    SUPERSEDED = "SUPERSEDED"
    EXTERNALIZED = "EXTERNALIZED"
    EVICTED = "EVICTED"


class Dependency(Input):
    unit_id: str
    relation: Relation


def _canonical(value: dict[str, Any]) -> dict[str, Any]:
    rfc8785.dumps(value)  # Its errors are ValueErrors, which become faults of the field.
    return value


def _typed(source: dict[str, Any]) -> dict[str, Any]:
    if not (isinstance(source.get("type"), str) and source["type"].strip()):
        raise ValueError("must have a type")
    return source


_Object = Annotated[dict[str, Any], AfterValidator(_canonical)]


class InventoryUnit(Input):
    """A unit as an inventory file gives it."""

    id: UnitId | None = None
    kind: UnitKind
    content: str
    source: Annotated[_Object, AfterValidator(_typed)]
    authority: Authority
    created_at: Timestamp | None = None
    task_id: str | None = None
    recoverability: Recoverability = Recoverability.NONE
    recovery_ref: _Object | None = None
    protected_reasons: tuple[Protection, ...] = ()
    dependencies: tuple[Dependency, ...] = ()
    token_cost: Count | None = None
    lifecycle: Lifecycle = Lifecycle.ACTIVE


class Inventory(Input):
    """An inventory file."""

    session_id: str
    units: tuple[InventoryUnit, ...]


class Link(Document, gc=False):
    """A `Dependency`, in a snapshot."""

    unit_id: str
    relation: Relation


class Unit(Document, kw_only=True, gc=False):
    """An active unit in a snapshot: all that a planner needs, without the whole of its content."""

    id: str
    kind: UnitKind
    tokens: int
    authority: Authority
    source: dict[str, Any]
    task_id: str | None = None
    recoverability: Recoverability
    recovery_ref: dict[str, Any] | None
    protected_reasons: tuple[Protection, ...]
    dependencies: tuple[Link, ...]
    content_digest: str
    label: str
    preview: str


class Identity(Input):
    id: Annotated[str, Field(pattern=rf"^inv_{NAME}_[a-f0-9]{{16}}$")]
    fingerprint: Annotated[str, Field(pattern=r"^sha256:[a-f0-9]{64}$")]


class Snapshot(Document):
    """The active units, in order, and the identity that any change to them changes."""

    inventory: Identity
    total_tokens: int
    units: tuple[Unit, ...]


def parse_inventory(source: str | bytes) -> Inventory:
    """Read an inventory file. Each unit of the result has an id and a cost."""
    inventory = validate(Inventory, load_json(source, INVALID_INVENTORY), INVALID_INVENTORY)
    return _registered(inventory)


def parse_units(source: str | bytes) -> Inventory | Snapshot:
    """Read an inventory file, or a snapshot as `ctxladder inventory --json` prints it."""
    data = load_json(source, INVALID_INVENTORY)
    if not (isinstance(data, dict) and "inventory" in data):
        return _registered(validate(Inventory, data, INVALID_INVENTORY))
    identity = validate(Identity, data["inventory"], INVALID_INVENTORY)
    try:
        units = msgspec.convert(data.get("units"), tuple[Unit, ...])
        snapshot = snapshot_of(identity.id.removeprefix("inv_").rpartition("_")[0], units)
    except ValueError as error:
        raise _fault("$.units", clip(str(error), 200)) from None
    if snapshot.inventory != identity:
        raise _fault("$.inventory", "does not match the units, which have been changed since they were printed")
    return snapshot


def contents_of(given: Inventory | Snapshot) -> dict[str, str]:
    """By each unit's id. A snapshot has only their beginnings."""
    return {str(unit.id): unit.preview if isinstance(unit, Unit) else unit.content for unit in given.units}


def take_snapshot(inventory: Inventory | Snapshot) -> Snapshot:
    """The snapshot of an inventory file."""
    if isinstance(inventory, Snapshot):
        return inventory
    shared = {"id", "kind", "authority", "source", "task_id", "recoverability", "recovery_ref"}
    units = (
        Unit(
            **{name: getattr(unit, name) for name in shared},
            tokens=unit.token_cost or 0,
            protected_reasons=unit.protected_reasons,
            dependencies=tuple(Link(each.unit_id, each.relation) for each in unit.dependencies),
            content_digest=digest_of(unit.content),
            label=clip(unit.content, 160),
            preview=unit.content[:PREVIEW_CHARS],
        )
        for unit in _registered(inventory).units
        if unit.lifecycle is Lifecycle.ACTIVE
    )
    return snapshot_of(session_prefix(inventory.session_id), units)


def snapshot_of(prefix: str, active: Iterable[Unit]) -> Snapshot:
    units = tuple(active)
    digest = hashlib.sha256(b"[")
    for position, unit in enumerate(units):
        digest.update((b"," if position else b"") + _identity_of(position, unit))
    digest.update(b"]")
    identity = Identity(id=f"inv_{prefix}_{digest.hexdigest()[:16]}", fingerprint=f"sha256:{digest.hexdigest()}")
    return Snapshot(inventory=identity, total_tokens=sum(unit.tokens for unit in units), units=units)


def digest_of(content: str) -> str:
    return f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"


_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _identity_of(position: int, unit: Unit) -> bytes:
    """The protocol fixes the order of these keys, and sorts those of the two free-form objects."""
    links = sorted(unit.dependencies, key=lambda link: f"{link.unit_id}:{link.relation}")
    fields = {
        "position": str(position),
        "id": _compact(unit.id),
        "kind": _compact(unit.kind),
        "source": rfc8785.dumps(unit.source).decode(),
        "authority": _compact(unit.authority),
        "taskId": _compact(unit.task_id),
        "recoverability": _compact(unit.recoverability),
        "recoveryRef": rfc8785.dumps(unit.recovery_ref).decode(),
        "protectedReasons": _compact(sorted(unit.protected_reasons)),
        "dependencies": _compact([{"unitId": link.unit_id, "relation": link.relation} for link in links]),
        "tokenCost": str(unit.tokens),
        "lifecycle": _compact(Lifecycle.ACTIVE),
        "contentDigest": _compact(unit.content_digest),
    }
    return ("{" + ",".join(f'"{key}":{value}' for key, value in fields.items()) + "}").encode()


def _registered(inventory: Inventory) -> Inventory:
    """Give each unit an id and a cost, and check what no single unit can show."""
    prefix = session_prefix(inventory.session_id)
    if not prefix[0].isalnum():
        raise _fault("$.sessionId", "must start with a letter or a digit")
    sequence = max((int(unit.id.rpartition("_")[2]) for unit in inventory.units if unit.id), default=0)
    units, seen = [], set()
    for index, unit in enumerate(inventory.units):
        if unit.id is None:
            sequence += 1
            unit = unit.model_copy(update={"id": unit_id(prefix, sequence)})
        if unit.token_cost is None:
            unit = unit.model_copy(update={"token_cost": Meter().tokens_of(inventory_weight(unit.content))})
        if unit.id in seen:
            raise _fault(f"$.units[{index}].id", f"{unit.id} is repeated")
        if any(link.unit_id == unit.id for link in unit.dependencies):
            raise _fault(f"$.units[{index}].dependencies", "a unit cannot depend on itself")
        artifact = (unit.recovery_ref or {}).get("artifactId")
        if unit.recoverability is Recoverability.ARTIFACT and not (isinstance(artifact, str) and artifact.strip()):
            raise _fault(f"$.units[{index}].recoveryRef", "an artifact needs an artifactId")
        seen.add(unit.id)
        units.append(unit)
    return inventory.model_copy(update={"units": tuple(units)})


def _fault(path: str, sentence: str) -> InputError:
    return InputError(INVALID_INVENTORY, f"{path}: {sentence}", path)
