"""Which texts are scanned for secrets before any is shown, so that a value is known where it is merely repeated."""

from collections.abc import Iterator

from ctxladder_core.conversation.entry import OPAQUE, PROMPT, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.store.heritage import every_entry

SCANNED_CHARS = 4_000_000
"""About a million tokens, which is all of nearly every session."""


def is_text(entry: Entry) -> bool:
    return not (entry.picture or entry.sealed or entry.kind is OPAQUE)


def likely_sources(conversation: Conversation) -> Iterator[Entry]:
    """Every prompt, and as many of the latest entries as `SCANNED_CHARS` allows."""
    room = SCANNED_CHARS
    for entry in reversed(every_entry(conversation)):
        if entry.kind is PROMPT:
            yield entry
        elif entry.chars <= room and is_text(entry):
            room -= entry.chars
            yield entry
