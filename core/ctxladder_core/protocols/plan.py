"""A compaction plan; whoever proposes one; and the three steps before authorization: parse, bind, expand.

A plan is a proposal, never permission, and whatever a planner returns is untrusted.
"""

from collections.abc import Callable
from copy import deepcopy
from enum import StrEnum
from typing import Annotated, Any, Literal, Protocol

from msgspec import Struct
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from ctxladder_core.base.errors import InputError, Refusal
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.protocols.documents import Filled, Input, load_json, validate
from ctxladder_core.protocols.inventory import NAME, Identity, Snapshot, Unit, UnitId

DEFAULT_KEEP = "UNMENTIONED_DEFAULT_KEEP"


class Action(StrEnum):
    KEEP = "KEEP"
    COMPRESS = "COMPRESS"
    EXTERNALIZE = "EXTERNALIZE"
    EVICT = "EVICT"
    PROMOTE_PROPOSAL = "PROMOTE_PROPOSAL"


class Importance(StrEnum):
    CRITICAL = "critical"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


def _an_integer(value: Any) -> Any:
    # To Python, true and 1.0 both equal 1.
    if type(value) is not int:
        raise ValueError("must be an integer")
    return value


class PlanDecision(Input):
    unit_id: UnitId
    action: Action
    importance: Importance
    reason: Annotated[Filled, Field(max_length=1000)]
    target_tokens: Annotated[int, Field(gt=0, lt=2**53)] | None = Field(
        default=None, exclude_if=lambda value: value is None
    )

    @field_validator("target_tokens", mode="before")
    @classmethod
    def _only_with_compress(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("action") is not Action.COMPRESS:
            raise ValueError("is allowed only with COMPRESS")
        return _an_integer(value)


class CompactionPlan(Input):
    """A proposal of what to remove. It can carry no replacement text and no claim of savings."""

    schema_version: Annotated[Literal[1], BeforeValidator(_an_integer)]
    plan_id: Annotated[str, Field(pattern=rf"^plan_{NAME}$")]
    inventory: Identity
    decisions: tuple[PlanDecision, ...]


class Proposal(Struct, frozen=True):
    """What a plan proposes for one unit, whether or not it mentions it."""

    unit: Unit
    action: Action = Action.KEEP
    importance: Importance | None = None
    reason: str = DEFAULT_KEEP
    target_tokens: int | None = None

    @property
    def explicit(self) -> bool:
        return self.importance is not None


def parse_plan(source: object) -> CompactionPlan:
    """Read an untrusted plan, from JSON text or from decoded JSON."""
    data = load_json(source, "MALFORMED_JSON") if isinstance(source, str | bytes) else source
    plan = validate(CompactionPlan, data, "SCHEMA_VIOLATION")
    seen = set()
    for index, decision in enumerate(plan.decisions):
        if decision.unit_id in seen:
            path = f"$.decisions[{index}].unitId"
            raise InputError("DUPLICATE_DECISION", f"{path}: {decision.unit_id} is decided twice", path)
        seen.add(decision.unit_id)
    return plan


def bind_plan(plan: CompactionPlan, snapshot: Snapshot) -> None:
    """Raise a Refusal unless the plan was written for this very snapshot, and names only its units."""
    for field in ("id", "fingerprint"):
        written_for, current = getattr(plan.inventory, field), getattr(snapshot.inventory, field)
        if written_for != current:
            path = f"$.inventory.{field}"
            message = f"{path}: the plan is stale; it is for {written_for}, but the inventory is {current}"
            raise Refusal("STALE_INVENTORY", message, path)
    known = {unit.id for unit in snapshot.units}
    for index, decision in enumerate(plan.decisions):
        if decision.unit_id not in known:
            path = f"$.decisions[{index}].unitId"
            raise Refusal("UNKNOWN_UNIT", f"{path}: {decision.unit_id} is not an active unit", path)


def expand_plan(plan: CompactionPlan, snapshot: Snapshot, *, progress: Progress = no_progress) -> tuple[Proposal, ...]:
    """One proposal for each unit, in the snapshot's order. An unmentioned unit is kept."""
    decided = {decision.unit_id: decision for decision in plan.decisions}
    return tuple(
        Proposal(unit, decision.action, decision.importance, decision.reason, decision.target_tokens)
        if (decision := decided.get(unit.id))
        else Proposal(unit)
        for unit in reporting(snapshot.units, progress)
    )


class PlannerInput(Struct, frozen=True):
    snapshot: Snapshot
    required_reduction_tokens: int = 0


class ContextPlanner(Protocol):
    async def plan(self, input: PlannerInput) -> object:
        """Propose a plan, as JSON text or decoded JSON. Give it to `parse_plan`, then to `check_plan`."""


class FakePlanner:
    """A planner for tests and demos. It shares no value with its caller, in either direction."""

    def __init__(self, answer: object | Callable[[PlannerInput], object]) -> None:
        """`answer` is the plan to return, or a function that computes it from the input."""
        self._answer = answer if callable(answer) else deepcopy(answer)
        self.calls: list[PlannerInput] = []

    async def plan(self, input: PlannerInput) -> object:
        self.calls.append(deepcopy(input))
        return deepcopy(self._answer(deepcopy(input)) if callable(self._answer) else self._answer)
