"""Ranks the agent's calls and their output.

An agent that goes on working quotes the code that it is about to change, and types names that it saw before. So a run
of lines ranks by whose it is, how recent and how near to the work in hand. The names in what is cut go into an outline.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import cbrt, exp2, sqrt

from ctxladder_core.conversation.entry import Act
from ctxladder_core.conversation.work import DOCUMENTS
from ctxladder_core.shrink.careful.items import SPARE, SPEAKERS, Item, Offer, Passage, Piece, Voice, adding, tokens_in
from ctxladder_core.shrink.careful.passages import Focus, Passages
from ctxladder_core.shrink.careful.runs import blocks, declared_in, is_prose, log_runs, names_in
from ctxladder_core.shrink.ladder import Draft
from ctxladder_core.shrink.stand_ins import is_error_line

# The rank of a token, before its age is counted.
_TELLING = 2.8
"""What a call was, how its output starts and ends, an error, and sentences."""
_WRITTEN, _NAME = 1.6, 1.35
_IN_HAND, _VIEWED = 0.85, 0.6
"""The text of a file that is being edited or spoken of, and that of any other."""
_AS_A_CALL = 0.04
"""A call as it was made, and any other output."""

_HALF_LIFE, _OLDEST = 20, 0.25
"""In exchanges. A rank fades with age, but never below this share of itself."""
_PAGE_CHARS = 2000
"""Each further sentence of one output adds less: after so many characters, half."""
_SCRAP_CHARS = 150
_NAMES_AT_A_TIME, _MOST_NAMES = 12, 300

_COUNTER = re.compile(r"\d\w*")
_IDENTIFIER = re.compile(r"\d.*\d.*\d")
"""A word with so many digits is an id or a time, which no one will type."""
_HIT = re.compile(r"[^\s:]{1,300}:\d+[:-]")
"""A line that a search found is torn from its file, even if it is a sentence."""
_LISTING = re.compile(r"[-dl][-rwxsStT]{9}[@+.]? +\d|total \d+$")


class Work:
    """Give it exchanges newest first: what it has seen tells it which older ones are out of date."""

    def __init__(self, draft: Draft, passages: Passages, focus: Focus) -> None:
        self._source, self._passages, self._focus = draft.source, passages, focus
        self._mentions: Counter[str] = Counter()
        self._topics = {part: 1.0 for name in focus.spoken_of for part in name.split(".")}
        self._attempts: set[object] = set()
        self._outputs: set[int] = set()
        self._successes: dict[object, Item] = {}
        self.superseded: dict[int, str] = {}
        """The results that a later one shows again or replaces, each with the reason."""

    def offers(self, exchanges: Sequence[tuple[int, Item]], scale: float) -> Iterator[Offer]:
        """The offers of exchanges, each given with its age. `scale` is what is left of their ranks."""
        for age, item in exchanges:
            self._count_names(item, _freshness(age))
        for age, item in exchanges:
            sequel = self._sequel(item)
            for offer in self._exchange(item, _freshness(age) * scale, scale):
                yield offer._replace(along=sequel) if sequel else offer

    def pasted(self, item: Item, passage: Passage, fresh: float) -> Iterator[Offer]:
        """A paste in a prompt or a note ranks like output."""
        yield from self._output(item, passage, fresh)
        yield Offer(Piece(item, item.first), SPARE * fresh / 2)

    def _count_names(self, item: Item, fresh: float) -> None:
        for passage in self._passages.of(item):
            names = names_in("".join([passage.subject, " ", *passage.lines]))
            self._mentions.update(names)
            for part in (part for name in names for part in name.split(".")) if passage.place == item.first else ():
                self._topics.setdefault(part, fresh)

    def _exchange(self, item: Item, fresh: float, scale: float) -> Iterator[Offer]:
        passages, (call, result) = self._passages.of(item), item.places[:2]
        is_superseded, has_failed = self._note_if_superseded(call, result), self._source[result].failed
        subjects = " ".join(f"{passage.verb} {passage.subject}" for passage in passages)
        gains = dict.fromkeys(names_in(subjects), 0.0) | {subjects: _TELLING * fresh}
        yield Offer(Piece(item), _AS_A_CALL * fresh, gains, tokens=tokens_in(subjects))
        for passage in passages:
            if is_superseded and passage.place == result and not has_failed:
                yield from (adding(item, passage, run, 0, SPARE * fresh / 4) for run in log_runs(passage.lines))
            elif passage.voice is Voice.OUTPUT:
                yield from self._output(item, passage, fresh)
            elif passage.voice not in SPEAKERS:
                yield from self._code(item, passage, fresh)
        if not is_superseded:
            yield from self._outline(item, passages[-1], fresh, scale)
        if passages[0].voice is not Voice.AGENT:  # As it was made, a question has the options that were not chosen.
            yield Offer(Piece(item, call), _AS_A_CALL * fresh)
            yield Offer(Piece(item, result), SPARE * fresh / (8 if is_superseded else 2))
        yield from (Offer(Piece(item, place), _AS_A_CALL * fresh) for place in item.attached)

    def _code(self, item: Item, passage: Passage, fresh: float) -> Iterator[Offer]:
        """A run is worth up to twice as much where it has a name that was just typed, or follows one that has."""
        call, is_viewed, nearby = self._source[item.first], passage.voice is Voice.VIEWED, 0.0
        is_document = call.subject.endswith(DOCUMENTS)
        worth = _WRITTEN if passage.voice in (Voice.WRITTEN, Voice.LOG) else _VIEWED
        if is_viewed and self._focus.is_in_hand(call):
            worth = _IN_HAND
        elif is_viewed and is_document:
            worth = _AS_A_CALL  # It is on the disk, and the note names those that were to be followed.
        for run in blocks(passage.lines):
            text = "".join(passage.lines[run.start : run.stop])
            topics = [self._topics.get(part, 0) for name in names_in(text) for part in name.split(".")]
            nearby = max([nearby / 2, *topics])
            is_own_prose = passage.place == item.first and (is_document or is_prose(text))
            rank = _TELLING if is_own_prose else worth * (1 + nearby)
            yield adding(item, passage, run, rank * fresh, SPARE * fresh)

    def _output(self, item: Item, passage: Passage, fresh: float) -> Iterator[Offer]:
        """The last part of a long line is not how the output ended, but a scrap."""
        said = 0
        for run in log_runs(passage.lines):
            lines, rank = passage.lines[run.start : run.stop], _AS_A_CALL
            is_the_end = run.stop == len(passage.lines) and passage.lines[run.start - 1].endswith("\n")
            if _LISTING.match(lines[-1]):
                rank = 0
            elif run.start == 0 or is_the_end or is_error_line(lines[0]):
                rank = _TELLING
            elif is_prose(text := "".join(lines)) and not _HIT.match(text) and len(text) > _SCRAP_CHARS:
                rank, said = _TELLING / (1 + said / _PAGE_CHARS), said + len(text)
            yield adding(item, passage, run, rank * fresh, SPARE * fresh, _shape_of)

    def _outline(self, item: Item, result: Passage, fresh: float, scale: float) -> Iterator[Offer]:
        """A few names at a time, first those that it declares or that came up most. They fade slowly."""
        declared = set(declared_in(result.lines))
        names = (name for name in declared | names_in("".join(result.lines)) if not _IDENTIFIER.search(name))
        worths = {name: cbrt(max(1, self._mentions[name])) * (2 if name in declared else 1) for name in names}
        best = sorted(worths, key=lambda name: (-worths[name], name))[:_MOST_NAMES]
        for start in range(0, len(best), _NAMES_AT_A_TIME):
            some = tuple(best[start : start + _NAMES_AT_A_TIME])
            rank = _NAME * min(scale, worths[some[0]] * sqrt(fresh * scale))
            yield Offer(Piece(item, names=some), 0, dict.fromkeys(some, rank / 2), rank)

    def _sequel(self, item: Item) -> tuple[Piece, ...]:
        """Of a failed call, the next that worked: the same attempt, or else one of its kind. And how that ended."""
        call = self._source[item.first]
        if not self._source[item.places[1]].failed:
            self._successes[call.attempt] = self._successes[call.act] = item
        elif success := self._successes.get(call.attempt) or self._successes.get(call.act):
            output = self._passages.of(success)[-1]
            end = range(len(output.lines))[-1:] if output.voice is Voice.OUTPUT else None
            return (Piece(success, None, output, end) if end else Piece(success),)
        return ()

    def _note_if_superseded(self, place: int, result_place: int) -> bool:
        call, result = self._source[place], self._source[result_place]
        # A command is the same whatever its description; a read, only if its range is the same too.
        attempt = call.attempt if call.act is Act.RUN and call.subject else (call.tool, call.digest)
        if result.digest in self._outputs:
            self.superseded[result_place] = "a later result is the same"
        elif attempt in self._attempts:
            self.superseded[result_place] = "read again later" if call.act is Act.READ else "run again later"
        self._outputs.add(result.digest)
        # A short view may be the client's "unchanged since the last read", which replaces nothing.
        if call.act is Act.RUN or (call.act is Act.READ and not result.failed and result.chars > 300):
            self._attempts.add(attempt)
        return result_place in self.superseded


def _freshness(age: int) -> float:
    return _OLDEST + (1 - _OLDEST) * exp2(-age / _HALF_LIFE)


def _shape_of(line: str) -> str:
    """Equal for lines of a log that differ only in their numbers, and so say the same."""
    return _COUNTER.sub("", line.strip())
