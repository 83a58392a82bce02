"""The seam for a program or a model that proposes plans. Whatever it returns is untrusted."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Protocol

from ctxladder_core.planning.inventory import Snapshot


@dataclass(frozen=True, slots=True)
class PlannerInput:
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
