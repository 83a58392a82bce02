"""What an agent may do without asking, in no agent's words: a mode, and the restrictions within it.

A new session is never wider than its source, judged by what can be changed or reached unasked. So a target
that asks where the source denied still holds the restriction.
"""

from enum import StrEnum
from typing import Final

from msgspec import Struct

WIDER: Final = "PERMISSIONS_WIDER"
"""The code of a refusal, or of a finding, over a limit that the target cannot hold."""


class Permissions(StrEnum):
    """From the least to the most."""

    PLAN = "plan"
    READ_ONLY = "read-only"
    ASK = "ask"
    """It asks before it edits or runs anything."""
    ACCEPT_EDITS = "accept-edits"
    """It changes the project unasked, and asks before it goes outside."""
    UNRESTRICTED = "unrestricted"

    def is_narrower_than(self, other: "Permissions") -> bool:
        return narrowest(self, other) is not other


def narrowest(*modes: Permissions) -> Permissions:
    return min(modes, key=list(Permissions).index)


class Reach(StrEnum):
    """What a restriction is on, and what its pattern is."""

    READ = "read"
    """A glob, absolute or relative to the project, and all below what it matches. It may not be edited either."""
    EDIT = "edit"
    RUN = "run"
    """A command, in which `*` is any text. A last ` *` also matches no arguments."""
    FETCH = "fetch"
    """A domain."""
    WEB_SEARCH = "web-search"
    MCP = "mcp"
    """`server`, or `server/tool`."""
    OUTSIDE = "outside"
    """Every file outside the project."""
    UNKNOWN = "unknown"
    """A restriction that we cannot read, so no other agent holds it. The pattern says where it is."""


_DOING = {
    Reach.READ: ("reading", "reading files"),
    Reach.EDIT: ("editing", "editing files"),
    Reach.RUN: ("running", "running commands"),
    Reach.FETCH: ("fetching from", "fetching from the web"),
    Reach.WEB_SEARCH: ("", "searching the web"),
    Reach.OUTSIDE: ("", "leaving the project"),
    Reach.MCP: ("using the MCP tools", "using MCP tools"),
}


class Restriction(Struct, frozen=True):
    """One thing that a session may not do unasked, whatever its mode. Lineages store it."""

    reach: Reach
    pattern: str = ""
    """With none, it is on everything."""
    asks: bool = False
    """The person is asked. Otherwise it is denied."""

    def __str__(self) -> str:
        if self.reach is Reach.UNKNOWN:
            return self.pattern
        some, every = _DOING[self.reach]
        doing = f"{some} `{self.pattern}`" if self.pattern else every
        return f"ask before {doing}" if self.asks else f"no {doing}"


class OwnSettings(Struct, frozen=True):
    """How the work last ran in one agent. Lineages store it, for the way back."""

    agent: str
    model: str | None
    permissions: Permissions
    native: tuple[tuple[str, str], ...] = ()
    """The items of its conversation's `native`."""
    borrowed: tuple[Restriction, ...] = ()
    """What an export added to those, to hold the restrictions of another agent."""
    account: str = ""
    spoken_since: int = 0
    """How many prompts, replies and calls the work has had elsewhere since."""

    @property
    def runs_in(self) -> str:
        return f"{self.agent}:{self.account}" if self.account else self.agent
