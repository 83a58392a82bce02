"""The three contracts: gate and capsule, inventory, and plan. They are pure, keep no ledger and permit nothing.

Here are only the ids of units. Every step of the ladder names some, and must not load pydantic for that.
"""

import re

from ctxladder_core.conversation.model import Conversation


def session_prefix(session_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", session_id.removeprefix("session-"))[:64] or "session"


def unit_id(prefix: str, sequence: int) -> str:
    return f"cu_{prefix}_{sequence:06}"


def unit_prefix(conversation: Conversation) -> str:
    prefix = session_prefix(conversation.id)
    return prefix if prefix[0].isalnum() else "session"


def unit_number(unit: str) -> int:
    """The number of the entry behind one of a session's units."""
    return int(unit.rpartition("_")[2])
