"""Where an exported session came from."""

from collections.abc import Iterable
from typing import Final

from msgspec import Struct

from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY, Entry
from ctxladder_core.conversation.permissions import OwnSettings, Permissions, Restriction

RESTORED: Final = 10**9
"""Entries that come back from the store are numbered from here, so that those of the file keep their numbers."""
_SPOKEN = frozenset({PROMPT, REPLY, CALL})


class Lineage(Struct, frozen=True, rename="camel"):
    """What an export records about itself, inside the new session. This is a stored format."""

    version: int = 1
    source_provider: str = ""
    source_id: str = ""
    epoch: int = 1
    """How many exports lie behind the session."""
    title: str = ""
    model: str | None = None
    rate: float | None = None
    """The calibrated token rate that it was fitted with, since it has no usage figures of its own."""
    session_id: str = ""
    """The export's own id, which a fork carries along. The first release left it out, and the two below."""
    spoken: int = 0
    """How many prompts, replies and calls were written. A session that has more has been continued."""
    shrunk: bool = False
    """Whether anything was replaced by a stand-in."""
    earlier: tuple[OwnSettings, ...] = ()
    """How the work ran in each agent that had it before."""
    granted: Permissions | None = None
    """The mode that it started in, unless its agent was left to choose. A narrower one is the person's doing."""
    borrowed: tuple[Restriction, ...] = ()
    """What it was given to hold the restrictions of other agents."""
    source_path: str = ""
    """Where the source was, so that `undo` finds one that its agent does not list. Earlier releases left it out."""
    source_spoken: int = 0
    """How many prompts, replies and calls the source had. With fewer, it has lost some of what the export holds."""

    @property
    def origin(self) -> str:
        """How its title ends."""
        return "".join(filter(str.isprintable, f" (from {self.source_provider} {self.source_id[:8]})"))


def count_spoken(entries: Iterable[Entry]) -> int:
    return sum([entry.kind in _SPOKEN for entry in entries])
