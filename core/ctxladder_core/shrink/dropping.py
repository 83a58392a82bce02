"""Drops groups of entries behind one marker, which indexes what went and gets shorter when it must."""

from collections.abc import Iterable, Sequence

from ctxladder_core.base.wording import counted
from ctxladder_core.conversation.entry import MARKER, PROMPT, Entry, written
from ctxladder_core.shrink.ladder import Draft, Fate
from ctxladder_core.shrink.stand_ins import all_originals

_MOST_PROMPTS = 24
_FIRST_PROMPTS = 4
_HEAD_TOKENS = 120
_ANSWERED = (
    "They include calls made between the messages below. Old prompts were handled then: do not act on them again."
)


class Dropping:
    """One rung's drops, in as many rounds as it likes, and at last their marker."""

    def __init__(self, draft: Draft, whole_turns: bool) -> None:
        self._draft, self._whole_turns = draft, whole_turns
        self._before = list(draft.entries)
        self._gone: list[int] = []
        self._prompts: list[Entry] = []
        self.shortest = shortest_marker_tokens(draft)

    def drop(self, indexes: Iterable[int], why: str) -> None:
        draft = self._draft
        entries, anchored = draft.entries, draft.anchored
        going = [index for index in indexes if entries[index] is not None and index not in anchored]
        if going:
            gone = draft.replace(going, None, Fate.DROPPED, why).before
            self._gone += going
            self._prompts += [entry for entry in gone if entry.kind is PROMPT]

    def fits(self, with_index: bool) -> bool:
        """Whether the draft fits, with the shortest marker or with one that has its whole index."""
        room = -self._draft.excess
        if not self._gone or room < self.shortest:
            return room >= 0 and not self._gone
        if not with_index:
            return True
        head = self._draft.wording.marker(self._what(len(self._gone)), 10**9)
        whole = _cost(self._draft, "\n".join([head, *_index(self._prompts, _MOST_PROMPTS)]))
        return room >= min(whole, _allowance(self._draft))

    def mark(self) -> None:
        """Put the longest marker that fits in the place of the first entry that went."""
        if not self._gone:
            return
        draft = self._draft
        self._gone.sort()
        gone = all_originals(filter(None, map(self._before.__getitem__, self._gone)))
        what = self._what(len(gone))
        head = draft.wording.marker(what, sum([entry.chars for entry in gone]))
        if any(entry and entry.kind is PROMPT for entry in draft.entries[self._gone[0] : self._gone[-1]]):
            head += f"\n{_ANSWERED}"
        room = min(-draft.excess, _allowance(draft))
        candidates = ("\n".join([head, *_index(self._prompts, count)]) for count in range(_MOST_PROMPTS, -1, -1))
        text = next((text for text in candidates if _cost(draft, text) <= room), draft.wording.shortest_marker(what))
        place, first = self._gone[0], draft.source[self._gone[0]]
        draft.replace(
            (place,), written(MARKER, text, first, gone), Fate.DROPPED, "the marker that stands for what was dropped"
        )

    def _what(self, entries: int) -> str:
        whole_turns = self._prompts and self._whole_turns
        return counted(len(self._prompts), "turn") if whole_turns else counted(entries, "entry")


def _index(prompts: Sequence[Entry], count: int) -> list[str]:
    if not count or not prompts:
        return []
    if len(prompts) <= count:
        lines = [f"- {prompt.subject}" for prompt in prompts]
    else:
        first = min(_FIRST_PROMPTS, (count + 1) // 2)
        shown = [*prompts[:first], *prompts[len(prompts) - count + first :]]
        lines = [f"- {prompt.subject}" for prompt in shown]
        lines.insert(first, f"- … {len(prompts) - count:,} more")
    return ["The dropped prompts began:", *lines]


def shortest_marker_tokens(draft: Draft) -> int:
    return _cost(draft, draft.wording.shortest_marker(counted(max(2, len(draft.source)), "entry")))


def marker_tokens(draft: Draft) -> int:
    """The room to leave for a marker that says what it is, where the budget can spare that."""
    return max(shortest_marker_tokens(draft), min(_HEAD_TOKENS, draft.budget // 24))


def _cost(draft: Draft, text: str) -> int:
    return draft.meter.cost(written(MARKER, text, draft.source[0]))


def _allowance(draft: Draft) -> int:
    """The most that a marker may take."""
    return min(1200, max(150, draft.budget // 20))
