"""Ranks what was said. It all comes before the agent's old work, unless very much has been said since."""

import re
from collections import Counter
from collections.abc import Iterator

from ctxladder_core.conversation.entry import CALL, IMAGE, NOTE, PROMPT, REPLY, SUMMARY, Act
from ctxladder_core.shrink.careful.items import (
    OLD_SUMMARY,
    SPARE,
    SPOKEN,
    STANDING,
    TYPED,
    Item,
    Items,
    Offer,
    Passage,
    Piece,
    Voice,
)
from ctxladder_core.shrink.careful.passages import Passages, is_prose, names_in, paragraphs
from ctxladder_core.shrink.careful.work import Work, shape_of
from ctxladder_core.shrink.ladder import Draft

SHORT_CHARS = 400
"""A shorter text is kept whole or not at all."""
SPEAKERS = (Voice.PERSON, Voice.AGENT, Voice.REPORT)

TYPED_CHARS = 4000
"""A longer prompt may hold a paste."""
_FRESH_TOKENS = 8_000
"""Once so much has been said after a text, it has lost half its rank; and then it fades quickly…"""
_LASTING = 0.15
_LASTING_TOKENS = 100_000
"""…to this share, which is still above all but the best of the work, and lasts for about half of so much."""
_LONG_SPEECH = 1800
"""Characters. So far into a text, a paragraph has half the rank of its opening."""
_REMARK = 0.35
"""What the agent says on the way to a call ranks lower than its answers to the person."""
_ANNOUNCEMENT = 0.03
_ANNOUNCEMENT_CHARS = 120
_ANNOUNCES = re.compile(r"[^.!?\d\n]*(?:\.\w[^.!?\d\n]*)*[:：]\s*")
"""One sentence that only leads up to a call says less than the call does."""
_REPORT = 0.3
_ENDS = 1.5
_MOSTLY = 0.6
"""A prompt with so great a share of sentences is kept in all its lines."""
_QUOTED = 0.6
"""Blocks of code rank lower than the sentences around them."""
_PICTURE = 0.3
_OLD_PASTE = 0.5

Batch = tuple[float, Iterator[Offer]]
"""The highest rank that the offers can have, and the offers. They are read only when they are taken."""


class Dialogue:
    def __init__(self, draft: Draft, items: Items, passages: Passages, work: Work) -> None:
        self._draft, self._items, self._passages, self._work = draft, items, passages, work

    def prompts(self) -> Iterator[Batch]:
        """The last prompt, standing instructions, the first prompt, the summaries, and the rest newest first."""
        source = self._draft.source
        kinds, rules = {PROMPT, SUMMARY}, Act.RULES
        places = [place for place, entry in enumerate(source) if entry.kind in kinds or entry.act is rules]
        typed = [place for place in places if source[place].kind is PROMPT]
        for place in typed[-1:]:
            yield STANDING, self._prompt(place, STANDING, is_last=True)
        for place in places:
            if source[place].act is Act.RULES:
                yield STANDING, self._in_order(place, STANDING)
        for place in typed[:-1][:1]:
            yield STANDING, self._prompt(place, STANDING)
        for place in reversed(places):
            if source[place].kind is SUMMARY:
                yield TYPED, self._in_order(place, OLD_SUMMARY)
        since = 0
        for place in reversed(typed[1:-1]):
            rank = _typed_rank(since)
            yield rank, self._prompt(place, rank)
            since += min(self._draft.costs[place], TYPED_CHARS // 4)

    def speech(self) -> Iterator[Batch]:
        """Replies, notes, and the exchanges that hold someone's words, newest first."""
        source, since = self._draft.source, 0
        for place in reversed(range(len(source))):
            entry = source[place]
            if entry.kind is CALL:
                if not self._passages.is_dialogue(entry, source[self._items.result_of(place)]):
                    continue
            elif entry.call_id or entry.kind in (PROMPT, SUMMARY) or entry.act is Act.RULES:
                continue
            item = self._items.at(place)
            lasting = _LASTING / (1 + since / _LASTING_TOKENS) * _fading(max(0, since - _LASTING_TOKENS / 2))
            fading = max(_fading(since), lasting)
            answer = max(_typed_rank(since), SPOKEN * _ENDS * fading)
            yield answer, self._said(item, fading, answer)
            since += min(self._draft.costs[item.places[-1]], TYPED_CHARS // 4)

    def _in_order(self, place: int, rank: float) -> Iterator[Offer]:
        item = Item(place)
        for passage in self._passages.of(item):
            for run in paragraphs(passage.lines, 1, 8):
                yield _shown(item, passage, run, rank)
        yield Offer(Piece(item, place), rank)

    def _prompt(self, place: int, rank: float, is_last: bool = False) -> Iterator[Offer]:
        item = Item(place)
        if self._draft.source[place].chars <= TYPED_CHARS:
            yield Offer(Piece(item, place), rank)
            return
        (passage,) = self._passages.of(item)
        lines, shapes = passage.lines, Counter(map(shape_of, passage.lines))
        typed = [at for at, line in enumerate(lines) if shapes[shape_of(line)] == 1 and _looks_typed(line)]
        if sum([len(lines[at]) for at in typed]) > _MOSTLY * sum(map(len, lines)):
            typed = list(range(len(lines)))
        offset = 0
        for at in dict.fromkeys([0, len(lines) - 1, *typed] if lines else ()):
            # No one types on and on: far into a long text, the sentences are likely those of a pasted document.
            yield _shown(item, passage, range(at, at + 1), rank if is_last else rank * _fading(offset) ** 3)
            offset += len(lines[at])
        yield from self._work.pasted(item, passage, 1 if is_last else min(1, rank / TYPED) * _OLD_PASTE)

    def _said(self, item: Item, fading: float, answer: float) -> Iterator[Offer]:
        """`answer` is the rank of the person's own words here."""
        source = self._draft.source
        entry, rank = source[item.first], SPOKEN * fading
        following = source[item.first + 1 : item.first + 2]
        if entry.kind is REPLY and following and following[0].kind is CALL and entry.chars <= SHORT_CHARS:
            announces = entry.chars <= _ANNOUNCEMENT_CHARS and _ANNOUNCES.fullmatch(self._draft.read(entry))
            rank *= _ANNOUNCEMENT if announces else _REMARK
        if entry.kind is IMAGE:
            yield Offer(Piece(item), rank)
            yield Offer(Piece(item, item.first), _PICTURE * fading)
        elif (
            entry.kind is not CALL
            and entry.chars <= SHORT_CHARS
            and (entry.kind is not NOTE or is_prose(entry.subject))
        ):
            yield Offer(Piece(item, item.first), rank)
        else:
            for passage in self._passages.of(item):
                if passage.voice is Voice.PERSON:
                    yield from self._answer(item, passage, rank, answer)
                elif passage.voice in SPEAKERS:
                    yield from self._paragraphs(item, passage, rank)
            if entry.kind is not CALL:
                yield Offer(Piece(item, item.first), SPARE * fading)

    def _answer(self, item: Item, passage: Passage, rank: float, answer: float) -> Iterator[Offer]:
        """The person's answer to a question, or their reason for refusing a call."""
        yield Offer(Piece(item), rank)
        if sum(map(len, passage.lines)) <= TYPED_CHARS // 2:
            yield _shown(item, passage, range(len(passage.lines)), answer)
        else:
            yield from self._paragraphs(item, passage, rank)

    def _paragraphs(self, item: Item, passage: Passage, rank: float) -> Iterator[Offer]:
        """The opening and the end first, then the rest in order. What is said twice is kept once."""
        offset, is_report = 0, passage.voice is Voice.REPORT
        runs = list(paragraphs(passage.lines, 3, 8))
        texts = ["".join(passage.lines[run.start : run.stop]) for run in runs]
        if is_report and 2 * sum([len(text) for text in texts if is_prose(text)]) < sum(map(len, texts)):
            # It is no conclusion, but an attached file, a command's output or a subagent's id.
            yield from self._work.pasted(item, passage, rank / SPOKEN * _OLD_PASTE)
            return
        for run, text in zip(runs, texts, strict=True):
            own = rank * (_REPORT if is_report else 1)
            own *= _ENDS if run in (runs[0], runs[-1]) else 1 / (1 + (offset / _LONG_SPEECH) ** 2)
            own *= _QUOTED if text.count("```") and run is not runs[0] else 1
            offset += len(text)
            lines = passage.lines[run.start : run.stop]
            gains = dict.fromkeys(names_in(text), 0.0) | {
                line.strip(): 2 * own * len(line) / len(text) for line in lines
            }
            yield Offer(Piece(item, None, passage, run), SPARE * rank / SPOKEN, gains, own)


def _looks_typed(line: str) -> bool:
    return is_prose(line) and (not line[0].isspace() or line.lstrip()[0] in "-*0123456789")


def _shown(item: Item, passage: Passage, run: range, rank: float) -> Offer:
    lines = passage.lines[run.start : run.stop]
    shows = dict.fromkeys([*names_in("".join(lines)), *map(str.strip, lines)], 0.0)
    return Offer(Piece(item, None, passage, run), rank, shows)


def _typed_rank(tokens_since: int) -> float:
    """The person's words fade later than the agent's, and from far higher."""
    return TYPED * _fading(tokens_since / 3) ** 2


def _fading(tokens_since: float) -> float:
    return 1 / (1 + (tokens_since / _FRESH_TOKENS) ** 4)
