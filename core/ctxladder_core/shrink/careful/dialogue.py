"""Ranks what was said. It all comes before the agent's old work, unless very much has been said since."""

import re
from collections.abc import Iterator, Sequence

from ctxladder_core.conversation.entry import CALL, IMAGE, NOTE, PROMPT, REPLY, STOCK_REMARKS, SUMMARY, Act
from ctxladder_core.conversation.work import TYPED_CHARS, is_said, is_urging, leans_on_others
from ctxladder_core.shrink.careful.items import (
    ANSWERED,
    SPARE,
    SPEAKERS,
    SPOKEN,
    TYPED,
    Item,
    Items,
    Offer,
    Passage,
    Piece,
    Voice,
    adding,
    showing,
)
from ctxladder_core.shrink.careful.passages import Passages
from ctxladder_core.shrink.careful.runs import is_prose, names_in, paragraphs
from ctxladder_core.shrink.careful.work import Work
from ctxladder_core.shrink.ladder import Draft

SHORT_CHARS = 400
"""A shorter text is kept whole or not at all."""
_QUESTION_CHARS = 900
_FRESH_TOKENS = 12_000
"""Once so much has been said after a text, it has lost half its rank."""
_LONG_SPEECH, _LONG_PLAN = 1400, 6000
"""Characters. So far into a reply, or into a plan or a prompt, a paragraph has half the rank of its opening."""
_HEARSAY = 0.35
"""The share of its rank that is left to a subagent's report, a client's note, or a plan that was turned down."""
_FEW_WORDS = 16
"""A remark with fewer new words than this has less than its full rank."""
_WORD = re.compile(r"[^\W\d]{4,}|\d+")

Batch = tuple[float, Iterator[Offer]]
"""The highest rank that the offers can have, and the offers. They are read only when they are taken."""


class Dialogue:
    def __init__(self, draft: Draft, items: Items, passages: Passages, work: Work) -> None:
        self._draft, self._source, self._items, self._passages, self._work = draft, draft.source, items, passages, work
        self._typed = [place for place, entry in enumerate(self._source) if entry.kind is PROMPT]

    def prompts(self) -> Iterator[Batch]:
        """The last prompt, standing instructions, the first prompt, the summaries, and the rest newest first."""
        typed, rules = self._typed, Act.RULES
        places = [place for place, entry in enumerate(self._source) if entry.kind is SUMMARY or entry.act is rules]
        for place in typed[-1:]:
            yield TYPED, self._prompt(place, TYPED)
        for place in places:
            if self._source[place].act is rules:
                yield TYPED, self._in_order(place, TYPED)
        for place in typed[:-1][:1]:
            yield TYPED, self._prompt(place, TYPED)
        for place in reversed(places):
            if self._source[place].kind is SUMMARY:
                yield TYPED, self._in_order(place, _typed_rank(_FRESH_TOKENS / 2))
        since = 0
        for place in reversed(typed[1:-1]):
            if not self._is_an_answer(place):
                yield (rank := _typed_rank(since)), self._prompt(place, rank)
                since += min(self._draft.costs[place], TYPED_CHARS // 4)

    def answers(self) -> Iterator[Batch]:
        """The short prompts between the first and the last, newest first. Each brings the question that it answers."""
        for place in filter(self._is_an_answer, reversed(self._typed[1:-1])):
            yield ANSWERED, self._prompt(place, ANSWERED)

    def _is_an_answer(self, place: int) -> bool:
        return leans_on_others(self._source[place]) and not is_urging(self._source[place])

    def speech(self) -> Iterator[Batch]:
        """Replies, notes, and the exchanges that hold someone's words, newest first."""
        since = 0
        for place in reversed(range(len(self._source))):
            if self._is_speech(place):
                item = self._items.at(place)
                rank, answer = SPOKEN * _fading(since, _FRESH_TOKENS), _typed_rank(since)
                yield max(rank, answer), self._said(item, rank, max(rank, answer))
                since += min(self._draft.costs[item.places[-1]], TYPED_CHARS // 4)

    def _is_speech(self, place: int) -> bool:
        if (entry := self._source[place]).kind is CALL:
            return self._passages.is_dialogue(entry, self._source[self._items.result_of(place)])
        is_apart = entry.call_id or entry.kind in (PROMPT, SUMMARY) or entry.act is Act.RULES
        return not is_apart and entry.digest not in STOCK_REMARKS

    def _in_order(self, place: int, rank: float) -> Iterator[Offer]:
        (passage,) = self._passages.of(item := Item(place))
        yield from (showing(item, passage, run, rank) for run in paragraphs(passage.lines))
        yield Offer(Piece(item, place), rank)

    def _prompt(self, place: int, rank: float) -> Iterator[Offer]:
        item, entry = Item(place), self._source[place]
        if entry.chars <= TYPED_CHARS:
            question = self._question_before(place) if self._is_an_answer(place) else ()
            yield Offer(Piece(item, place), rank, along=question, tokens=self._draft.costs[place])
            return
        (passage,) = self._passages.of(item)
        runs, offset = paragraphs(passage.lines), 0
        yield from (showing(item, passage, run, rank) for run in (*runs[:1], *runs[1:][-1:]))
        # No one types on and on: far into a long text, the sentences are those of a pasted document or a plan.
        typed, half = (TYPED_CHARS, _LONG_PLAN) if _has_sentences(passage.lines) else (SHORT_CHARS, _LONG_SPEECH)
        for run in _sentences(passage.lines, runs[1:-1]):
            own = rank if offset < typed else min(rank, SPOKEN) * _fading(offset - typed, half)
            yield showing(item, passage, run, own)
            offset += sum(map(len, passage.lines[run.start : run.stop]))
        yield from self._work.pasted(item, passage, min(1, rank / TYPED))

    def _question_before(self, place: int) -> tuple[Piece, ...]:
        """A "yes" or "the first one" misleads without the end of the reply that it answers.

        Only the last prompt gets more than one paragraph, or old questions would take the room of the latest replies.
        """
        chars = _QUESTION_CHARS if place == self._typed[-1] else 0
        for at in reversed(range(place)):
            if is_said(entry := self._source[at]):
                (passage,) = self._passages.of(item := Item(at))
                ends = (run for run in paragraphs(passage.lines) if sum(map(len, passage.lines[run.stop :])) <= chars)
                return tuple(Piece(item, None, passage, run) for run in ends)
            if entry.kind is PROMPT and not leans_on_others(entry):
                break
        return ()

    def _said(self, item: Item, rank: float, answer: float) -> Iterator[Offer]:
        """`answer` is the rank of the person's own words here."""
        entry, whole = self._source[item.first], Piece(item, item.first)
        if entry.kind is IMAGE:
            yield from (Offer(Piece(item), rank), Offer(whole, rank * _HEARSAY**3))
        elif entry.kind is REPLY and entry.chars <= SHORT_CHARS:
            yield self._remark(item, rank)
        elif entry.kind is NOTE and entry.chars <= SHORT_CHARS and is_prose(entry.subject):
            yield Offer(whole, 0, {str(entry.digest): rank})  # A client says the same again and again.
        else:
            for passage in self._passages.of(item):
                if passage.voice is Voice.PERSON and sum(map(len, passage.lines)) <= TYPED_CHARS // 2:
                    yield self._answer(item, passage, answer)
                elif passage.voice in SPEAKERS:
                    yield from self._paragraphs(item, passage, rank)
            yield Offer(Piece(item), rank) if entry.kind is CALL else Offer(whole, SPARE * rank / SPOKEN / 2)

    def _remark(self, item: Item, rank: float) -> Offer:
        """One on the way to a call is worth the words that no other has, so "polling again" is kept once."""
        text, following = self._draft.read(self._source[item.first]), self._source[item.first + 1 : item.first + 2]
        names, tokens = dict.fromkeys(names_in(text), 0.0), self._draft.costs[item.first]
        if not (following and following[0].kind is CALL):
            return Offer(Piece(item, item.first), rank, names, tokens=tokens)
        words = {f" {word}" for word in _WORD.findall(text.lower())}
        gains = dict.fromkeys(words, rank / max(len(words), _FEW_WORDS))
        return Offer(Piece(item, item.first), 0, names | gains, tokens=tokens)

    def _answer(self, item: Item, passage: Passage, rank: float) -> Offer:
        """The person's answer with its question, or their reason for refusing a call."""
        asked = self._passages.of(item)[0]
        is_a_question = asked.voice is Voice.AGENT and self._source[item.first].act is not Act.PLAN
        question = (Piece(item, None, asked, range(len(asked.lines))),) if is_a_question else ()
        return showing(item, passage, range(len(passage.lines)), rank)._replace(along=question)

    def _paragraphs(self, item: Item, passage: Passage, rank: float) -> Iterator[Offer]:
        """The opening and the end first, then the rest in order. What is said twice is kept once."""
        is_report, runs, offset = passage.voice is Voice.REPORT, paragraphs(passage.lines), 0
        if is_report and not _has_sentences(passage.lines):
            # It is no conclusion, but an attached file, a command's output or a subagent's id.
            yield from self._work.pasted(item, passage, rank / SPOKEN * _HEARSAY)
            return
        is_turned_down = passage.voice is Voice.AGENT and self._source[item.places[:2][-1]].failed
        rank *= _HEARSAY if is_report or is_turned_down else 1
        length = SHORT_CHARS if is_report else _LONG_PLAN if self._source[item.first].act is Act.PLAN else _LONG_SPEECH
        for run in runs:
            own = rank if run is runs[-1] or not offset else rank * _fading(offset, length)
            yield adding(item, passage, run, 2 * own, SPARE * rank / SPOKEN / 2)._replace(ceiling=own)
            offset += sum(map(len, passage.lines[run.start : run.stop]))


def _sentences(lines: Sequence[str], runs: Sequence[range]) -> Iterator[range]:
    """The paragraphs that have sentences, and any sentence in the midst of a paste."""
    for run in runs:
        if _has_sentences(lines[run.start : run.stop]):
            yield run
        else:
            yield from (range(at, at + 1) for at in run if is_prose(lines[at]) and lines[at].rstrip()[-1] in ".?!:")


def _has_sentences(lines: Sequence[str]) -> bool:
    return sum([len(line) for line in lines if is_prose(line)]) > sum(map(len, lines)) / 2


def _typed_rank(tokens_since: float) -> float:
    """The person's words fade more steeply than the agent's, but from far higher."""
    return TYPED * _fading(tokens_since, _FRESH_TOKENS) ** 3


def _fading(distance: float, half: float) -> float:
    return 1 / (1 + (distance / half) ** 2)
