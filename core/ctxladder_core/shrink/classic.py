"""The classic policy: clear old results, then drop old turns. It reads no body."""

from collections.abc import Iterator
from itertools import pairwise

from ctxladder_core.conversation.activity import turn_starts
from ctxladder_core.conversation.entry import CALL, IMAGE, RESULT, SUMMARY
from ctxladder_core.shrink.ladder import Draft, Dropping, Fate, Policy, Rung
from ctxladder_core.shrink.stand_ins import stand_in

_RECENT_TURNS = 3


def _rungs(draft: Draft) -> Iterator[Rung]:
    yield Rung("clear-old-results", "Clear tool results, oldest first, outside the last three turns.", _clear_results)
    if draft.excess > 0:
        yield Rung("drop-oldest-turns", "Drop the oldest turns, whole, behind a marker.", _drop_turns)


def _last_turn(draft: Draft) -> range:
    return range(max(turn_starts(draft.source), default=len(draft.source)), len(draft.source))


CLASSIC = Policy(_rungs, _last_turn, "last turn")


def _clear_results(draft: Draft) -> None:
    starts = turn_starts(draft.source)
    recent = starts[-_RECENT_TURNS] if len(starts) >= _RECENT_TURNS else 0
    tools: dict[str, str] = {}
    for index, entry in enumerate(draft.source[:recent]):
        if entry.kind is CALL:
            tools[entry.call_id] = entry.tool
        elif entry.kind is RESULT or (entry.kind is IMAGE and entry.call_id):
            placeholder = draft.wording.placeholder(entry, "cleared", tools[entry.call_id])
            if draft.shorten(index, stand_in(entry, placeholder), Fate.CLEARED, "an old result") and draft.excess <= 0:
                return


def _drop_turns(draft: Draft) -> None:
    summaries = [index for index, entry in enumerate(draft.source) if entry.kind is SUMMARY]
    dropping = Dropping(draft, whole_turns=True)
    for start, end in pairwise([0, *turn_starts(draft.source)]):
        if dropping.fits(with_index=True):
            break
        dropping.drop((index for index in range(start, end) if draft.source[index].kind is not SUMMARY), "an old turn")
    for summary in summaries:
        if not dropping.fits(with_index=False):
            dropping.drop((summary,), "the leading summary, last of all")
    dropping.mark()
