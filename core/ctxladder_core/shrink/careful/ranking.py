"""One order of all that a history holds, the most needed first. The budget has no say in it.

The order is made as far as it is asked for. Offers come in batches, each with the highest rank that it can
hold, and a batch is read only when nothing better is left. So old work that no budget reaches is never read.
"""

import heapq
from collections.abc import Iterator
from itertools import count, islice

from ctxladder_core.conversation.activity import RECENT_ENTRIES
from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY
from ctxladder_core.shrink.careful import offers
from ctxladder_core.shrink.careful.dialogue import TYPED_CHARS, Batch, Dialogue
from ctxladder_core.shrink.careful.focus import Focus
from ctxladder_core.shrink.careful.items import Item, Items, Piece
from ctxladder_core.shrink.careful.offers import Offer
from ctxladder_core.shrink.careful.passages import Passages
from ctxladder_core.shrink.careful.present import present
from ctxladder_core.shrink.careful.work import Work
from ctxladder_core.shrink.dropping import shortest_marker_tokens
from ctxladder_core.shrink.ladder import Draft

_BAND_TOKENS = 150_000
"""Exchanges are read in bands of this size."""
_ITEM_TOKENS = 20_000
"""The most that one exchange counts for, so that a giant result does not put all before it in an older band."""
_OLDER_BAND = 0.1
"""What is left of a rank, for each band that is newer."""
_CALLED_UP = 8
"""So many old calls on the files that the latest prompt names are read with the newest band."""


def last_prompt(draft: Draft) -> list[int]:
    source = draft.source
    return list(islice((place for place in reversed(range(len(source))) if source[place].kind is PROMPT), 1))


def required(draft: Draft) -> list[Piece]:
    """What stays whatever the budget: the pins, and the last prompt.

    A paste in that prompt may be cut once the agent has acted on it, but never to make a prompt fit at all.
    """
    whole = set(draft.pinned)
    for place in last_prompt(draft):
        is_acted_on = any(entry.kind in (REPLY, CALL) for entry in draft.source[place : place + 16])
        fits = draft.costs[place] + shortest_marker_tokens(draft) + draft.aside <= draft.budget
        if not (is_acted_on and fits and draft.source[place].chars > TYPED_CHARS):
            whole.add(place)
    items = Items(draft.source)
    return [Piece(items.holding(place), place) for place in sorted(whole)]


def ranked(draft: Draft, passages: Passages, focus: Focus, work: Work) -> Iterator[Piece]:
    items = Items(draft.source)
    dialogue = Dialogue(draft, items, passages, work)
    now = iter([(offers.PRESENT, present(draft, items, passages))])
    streams = (dialogue.prompts(), now, dialogue.speech(), _bands(draft, items, focus, work))
    return _best_first(heapq.merge(*streams, key=lambda batch: -batch[0]))


def _bands(draft: Draft, items: Items, focus: Focus, work: Work) -> Iterator[Batch]:
    exchanges = enumerate(items.exchanges())
    called_up: set[Item] = set()
    for number in count():
        band, room = [], _BAND_TOKENS
        for age, item in exchanges:
            if item not in called_up:
                band.append((age, item))
                room -= min(_ITEM_TOKENS, sum([draft.costs[place] for place in item.places]))
            if room <= 0:
                break
        if not band:
            return
        if not number:
            age, oldest = band[-1]
            places = range(oldest.first)[::-1][: 5 * RECENT_ENTRIES]
            calls = (at for at in places if draft.source[at].kind is CALL and focus.names_file_of(draft.source[at]))
            older = list(map(items.at, islice(calls, _CALLED_UP)))
            band += [(age, item) for item in older]
            called_up.update(older)
        scale = _OLDER_BAND**number
        yield offers.NAMED * scale, work.offers(band, scale)


def _best_first(batches: Iterator[Batch]) -> Iterator[Piece]:
    """Of equal ranks, the one that was offered first comes first."""
    heap: list[tuple[float, int, Offer]] = []
    shown: set[str] = set()
    serial = count()
    batch = next(batches, None)
    while heap or batch:
        if batch and (not heap or batch[0] >= -heap[0][0]):
            for offer in batch[1]:
                heapq.heappush(heap, (-offer.rank(shown), next(serial), offer))
            batch = next(batches, None)
            continue
        was, turn, offer = heapq.heappop(heap)
        if (rank := offer.rank(shown)) < -was:
            # Pieces taken since have shown some of it, so it waits its turn at what it adds now.
            heapq.heappush(heap, (-rank, turn, offer))
        else:
            shown.update(offer.gains)
            yield from offer.along
            yield offer.piece
