"""A piece with its rank, and the one scale that all ranks are on."""

from collections.abc import Collection, Mapping
from math import fsum
from typing import NamedTuple

from ctxladder_core.shrink.careful.items import Piece

STANDING = 4000.0
"""The last prompt, a system message, and the first prompt."""
TYPED = 1000.0
"""The person's words."""
SUMMARY = 200.0
PRESENT = 100.0
"""Where the work stopped: the last answer, the last exchanges, the plan and the open errors."""
SPOKEN = 6.0
"""What the agent and its subagents said."""
NAMED = 4.0
"""The code that the latest prompt names, however old."""
BEST_WORK = 3.0
"""No other call or output ranks higher. A token of the code that the agent has just written ranks 1."""
SPARE = 0.002
"""What says nothing new: it stays only while there is nothing else to give up."""


class Offer(NamedTuple):
    piece: Piece
    base: float
    """Its rank, whatever else is kept."""
    gains: Mapping[str, float] = {}
    """The lines and names that it shows, and what each adds to the rank while no kept piece shows it."""
    ceiling: float = BEST_WORK
    along: tuple[Piece, ...] = ()
    """What it would mislead without."""

    def rank(self, shown: Collection[str]) -> float:
        # Names come from sets, in an order that differs between processes. A plain sum would round by that order.
        gain = fsum([gain for key, gain in self.gains.items() if key not in shown])
        return max(self.base, min(self.base + gain, self.ceiling))
