"""How fast a session fills its window, by the agent's own token figures over the latest turns."""

from bisect import bisect_right
from collections.abc import Sequence

from ctxladder_core.base.documents import Document
from ctxladder_core.base.wording import rounded
from ctxladder_core.conversation.entry import PROMPT
from ctxladder_core.conversation.model import Conversation, UsageSample
from ctxladder_core.status.pressure import Pressure

_TURNS = 5
_FEW_TURNS = 2


class Growth(Document):
    """An estimate: the next turns may be nothing like the last."""

    tokens_per_turn: int
    turns_left: int
    """Whole turns of that size that the window still holds."""

    @property
    def is_fast(self) -> bool:
        return self.turns_left <= _FEW_TURNS

    @property
    def forecast(self) -> str:
        room = f"for ~{self.turns_left} more" if self.turns_left else "for less than one"
        return f"At ~{rounded(self.tokens_per_turn)} tokens a turn, it has room {room}."


def growth_of(conversation: Conversation, samples: Sequence[UsageSample], pressure: Pressure) -> Growth | None:
    """None if the figures show no growth. A compaction is no growth, and neither is a prompt that got no reply."""
    prompts = [index for index, entry in enumerate(conversation.entries) if entry.kind is PROMPT]
    cuts = [compaction.index for compaction in conversation.compactions]
    by_turn: dict[int, int] = {}
    for index in reversed(range(len(samples))):
        sample = samples[index]
        turn = bisect_right(prompts, sample.start)
        if turn not in by_turn and len(by_turn) == _TURNS:
            break
        follows = index and bisect_right(cuts, samples[index - 1].start) == bisect_right(cuts, sample.start)
        by_turn[turn] = by_turn.get(turn, 0) + sample.total - (samples[index - 1].total if follows else sample.input)
    rate = sum(by_turn.values()) // max(1, len(by_turn))
    room = max(0, pressure.window_tokens - pressure.used_tokens)
    return Growth(tokens_per_turn=rate, turns_left=room // rate) if rate > 0 else None
