"""When each entry of a session was made, and in which turn.

The records of an export all have the time of the export, and it may lack turns. So for what it wrote, and for what
comes back from its store, the store's index is asked.
"""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from operator import itemgetter

from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.entry import PROMPT, Entry
from ctxladder_core.conversation.model import RESTORED, Conversation
from ctxladder_core.store.formats import NOWHERE, Index, recognise
from ctxladder_core.store.texts import StoredPast, every_entry


def stamp_at(clock: Sequence[tuple[int, str]], position: int) -> str:
    """Empty if it is not known."""
    return clock[at - 1][1] if (at := bisect_right(clock, position, key=itemgetter(0))) else ""


class Chronicle:
    def __init__(self, session: Conversation, past: StoredPast) -> None:
        self._session, self._export = session, past.export

    def stamp_of(self, entry: Entry) -> str:
        if self._index and (place := self._place_of(entry)) != NOWHERE:
            return stamp_at(self._index.clock, place)
        return stamp_at(self._session.clock, abs(entry.number))

    def turn_of(self, entry: Entry) -> int:
        """0 before the first prompt."""
        if self._index and (place := self._place_of(entry)) != NOWHERE:
            return bisect_right(self._index.prompts, place)
        return (len(self._index.prompts) if self._index and self._places else 0) + bisect_right(
            self._own_prompts, entry.number
        )

    def _place_of(self, entry: Entry) -> int:
        return entry.number - RESTORED if entry.number >= RESTORED else self._places.get(entry.number, NOWHERE)

    @cached_property
    def _index(self) -> Index | None:
        with suppress(InputError, OSError):
            return self._export.index() if self._export else None
        return None

    @cached_property
    def _places(self) -> dict[int, int]:
        written = self._index.history if self._index else []
        return {number: written[at].place for number, at in recognise(every_entry(self._session), written).items()}

    @cached_property
    def _own_prompts(self) -> list[int]:
        return [
            entry.number for entry in self._session.entries if entry.kind is PROMPT and entry.number not in self._places
        ]
