"""The operator's choices. This module is light, so that a command can read its flags before anything loads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ctxladder_core.agents import TARGETS, agent_meant
from ctxladder_core.base.errors import InputError
from ctxladder_core.status.standing import FULL_SHARE

if TYPE_CHECKING:
    from ctxladder_core.protocols.capsule import GateRequest
    from ctxladder_core.protocols.inventory import Inventory, Snapshot
    from ctxladder_core.protocols.plan import CompactionPlan
    from ctxladder_core.shrink.target import Target

TARGET_NAMES = TARGETS
"""What `to` may be."""
LAST = "last"
"""In place of a session's name: the current folder's latest."""
_MOST_TOKENS = 10**12


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    to: str | None = None
    """The target agent. By default, the source's own."""
    budget: int | None = None
    """The most history, in the target's estimated tokens. By default, what starts it at 60% of its window,
    but at most 1.5 times the source's tokens in use, or 40,000 if that is more.
    """
    budget_share: float | None = None
    """Unless there is a `budget`: the same, as a share of the target's window."""
    policy: str = "careful"
    threshold: float = FULL_SHARE
    window: int | None = None
    """The source's window, if the operator knows better than the file."""
    model: str | None = None
    """The target's model."""
    cwd: str | None = None
    """The folder to resume in. By default, the source's latest."""
    expects_project: bool = True
    """Whether it is a finding that this folder is missing. A made-up session's is on no machine."""
    leaf: str | None = None
    """The record at which the branch to read ends. By default, that of the conversation as it was read."""
    raw_history: bool = False
    allow_source_turns: bool = False
    reconciled: bool = False
    """The operator states that the client has stopped, and that they checked the open calls."""
    store: bool = True
    keep_secrets: bool = False
    """Mask nothing, even for a provider that has not seen it."""
    personal_rules: bool = False
    """Carry the person's own rule files too, and not only the project's shared ones."""
    allow_wider: bool = False
    """Go ahead even if the target cannot hold a limit that the source had."""
    plan: CompactionPlan | str | bytes | None = None
    """A plan, or the untrusted text of one."""
    inventory: Inventory | Snapshot | None = None
    """An inventory to check the plan against in place of the session's. Such a plan is never applied."""
    worker: GateRequest | None = None
    """A host's request, which takes the place of the gate request derived from the session."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "to", self.to and agent_meant(self.to))
        for name, share in (("threshold", self.threshold), ("budget's share", self.budget_share)):
            if share is not None and not 0 < share <= 1:
                raise InputError("BAD_OPTION", f"the {name} must be above 0 and at most 1, which is 100%")
        for name, tokens in (("budget", self.budget), ("window", self.window)):
            if tokens is not None and not 0 < tokens <= _MOST_TOKENS:
                raise InputError("BAD_OPTION", f"the {name} must be from 1 to {_MOST_TOKENS:,} tokens")
        if self.model is not None and not (self.model.strip() and self.model.isprintable()):
            raise InputError("BAD_OPTION", "the model's name must be printable text")

    def budget_for(self, target: Target) -> int:
        shared = self.budget_share and max(1, int(self.budget_share * target.window))
        return self.budget or int(shared or target.default_budget)
