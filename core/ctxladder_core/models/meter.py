"""Turns entries into one model's tokens."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ctxladder_core.conversation.entry import CALL, OPAQUE, REASONING, Entry, Kind, Picture
from ctxladder_core.conversation.weight import UNIT

_MESSAGE_FRAMING = 4


def _by_area(width: int, height: int) -> int:
    return min(1600, width * height // 750)


@dataclass(frozen=True)
class Meter:
    """A model family's rates. The catalogue lists them, and a session's own figures refine them."""

    family: str = "generic"
    rate: float = 1.0
    """Tokens for each `UNIT` of weight."""
    call_framing: int = 40
    """What a call and its result cost beyond their text."""
    overhead: int = 0
    """The system prompt, tool definitions and boilerplate of a fresh request."""
    keeps_reasoning: bool = False
    """Whether the reasoning of earlier turns stays in the context."""
    result_bytes: int | None = None
    """The client cuts a longer result before it sends it."""
    image: Callable[[int, int], int] = _by_area
    page: int = 3000
    """What one page of a PDF costs at most, unless it is very dense."""
    guard: int = 0
    """The most that the client puts around a note that has a sender."""

    @cached_property
    def _framing(self) -> dict[Kind, int]:
        # The 1 rounds each entry's text up.
        return dict.fromkeys(Kind, _MESSAGE_FRAMING + 1) | {
            CALL: self.call_framing + 1,
            REASONING: 0,
            OPAQUE: 0,
        }

    def costs(self, entries: Iterable[Entry]) -> list[int]:
        """The tokens of each entry."""
        scale, framing = self.rate / UNIT, self._framing
        return [
            int(entry.weight * scale) + framing[entry.kind] + entry.guard_tokens
            if entry.picture is None
            else self._picture(entry.picture) + framing[entry.kind]
            for entry in entries
        ]

    def _picture(self, picture: Picture) -> int:
        return picture.pages * self.page if picture.pages else self.image(picture.width, picture.height)

    def cost(self, entry: Entry) -> int:
        return self.costs((entry,))[0]

    def framing(self, entries: Iterable[Entry]) -> int:
        """What the entries cost beyond their text."""
        return sum([self._framing[entry.kind] for entry in entries])

    def weight_within(self, tokens: int, kind: Kind = Kind.NOTE) -> int:
        """The most that a text may weigh if its entry is to cost at most `tokens`."""
        return max(0, int((tokens - self._framing[kind]) * UNIT / self.rate))

    def tokens_of(self, weight: int) -> int:
        """The tokens of text that is part of an entry."""
        return int(weight * self.rate / UNIT) + 1

    def with_margin(self, margin: float) -> "Meter":
        """The meter that a budget is fitted with: it counts on the safe side."""
        return replace(self, rate=self.rate * (1 + margin))
