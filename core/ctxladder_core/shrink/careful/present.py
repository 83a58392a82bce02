"""Ranks where the work stopped. A little of it comes before the dialogue, since no one can go on without it."""

from collections.abc import Iterator
from itertools import islice

from ctxladder_core.conversation.activity import RECENT_ENTRIES, latest_open_errors
from ctxladder_core.conversation.calls import TaskState, Todo
from ctxladder_core.conversation.entry import IMAGE, PROMPT, REPLY, Act
from ctxladder_core.conversation.work_state import SHORT_REQUEST
from ctxladder_core.shrink.careful.items import Item, Items, Piece, Voice
from ctxladder_core.shrink.careful.offers import PRESENT, Offer
from ctxladder_core.shrink.careful.passages import Passages
from ctxladder_core.shrink.careful.text import MOST_CHARS, log_runs, paragraphs
from ctxladder_core.shrink.excerpt import is_error_line
from ctxladder_core.shrink.ladder import Draft

_LAST_EXCHANGES = 3
_OPEN_ERRORS = 2
_LIVE_ENTRIES = 40
"""An error that is further back was most likely got round in some other way."""
_ERRORS_EACH = 2
_SMALL_TOKENS = 300
_PLAN_TOKENS = 600
_ANSWER_PARAGRAPHS = 12
_QUESTION_PARAGRAPHS = 3


def present(draft: Draft, items: Items, passages: Passages) -> Iterator[Offer]:
    for piece in _pieces(draft, items, passages):
        lines = piece.passage.lines[piece.lines.start : piece.lines.stop] if piece.passage else ()
        yield Offer(piece, PRESENT, dict.fromkeys(map(str.strip, lines), 0.0))


def _pieces(draft: Draft, items: Items, passages: Passages) -> Iterator[Piece]:
    source = draft.source
    recent = range(len(source))[::-1][:RECENT_ENTRIES]
    for item in islice((Item(place) for place in recent if source[place].kind is REPLY), 1):
        (passage,) = passages.of(item)
        for run in islice(paragraphs(passage.lines, 3, 6), _ANSWER_PARAGRAPHS):
            yield Piece(item, None, passage, run)
    for item in islice(items.exchanges(), _LAST_EXCHANGES):
        yield Piece(item, item.first if draft.costs[item.first] <= _SMALL_TOKENS else None)
        yield from _outcome(item, passages)
        if item.result is not None and source[item.result].chars > MOST_CHARS:
            yield from _ends(item, passages)
    for call, _ in islice(latest_open_errors(source), _OPEN_ERRORS):
        if call >= len(source) - _LIVE_ENTRIES:
            yield from _outcome(items.at(call), passages)
    for place in islice((place for place in recent if source[place].act is Act.PLAN), 1):
        if draft.costs[place] <= _PLAN_TOKENS and not _is_done(draft, place):
            yield Piece(items.at(place), place)
    for prompt in islice((place for place in recent if source[place].kind is PROMPT), 1):
        for place in range(max(0, prompt - 4), min(prompt + 5, len(source))):
            if source[place].kind is IMAGE and source[place].span == source[prompt].span:
                yield Piece(items.holding(place), place)
        if prompt and source[prompt].chars < SHORT_REQUEST and source[prompt - 1].kind is REPLY:
            # "Yes" or "the first one" means nothing without the question.
            (question,) = passages.of(item := Item(prompt - 1))
            for run in list(paragraphs(question.lines, 3, 8))[-_QUESTION_PARAGRAPHS:]:
                yield Piece(item, None, question, run)


def _is_done(draft: Draft, place: int) -> bool:
    call = draft.source[place]
    lists = [action for action in draft.decoder.call(call.tool, draft.read(call)).actions if isinstance(action, Todo)]
    return bool(lists) and all(task.state is TaskState.COMPLETED for task in lists[-1].tasks)


def _outcome(item: Item, passages: Passages) -> Iterator[Piece]:
    """How a call ended: the last lines and the last errors of its output."""
    passage = passages.of(item)[-1]
    runs = list(log_runs(passage.lines)) if passage.voice is Voice.OUTPUT else []
    errors = [run for run in runs if is_error_line(passage.lines[run.start])]
    yield Piece(item)
    for run in (*runs[-1:], *errors[-_ERRORS_EACH:]):
        yield Piece(item, None, passage, run)


def _ends(item: Item, passages: Passages) -> Iterator[Piece]:
    """What a giant output is shows at its start, and whether it is whole at its end."""
    passage = passages.of(item)[-1]
    runs = list(log_runs(passage.lines))
    return (Piece(item, None, passage, run) for run in (*runs[:1], *runs[-1:]))
