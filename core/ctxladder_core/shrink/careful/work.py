"""Ranks the agent's calls and their output.

An agent that goes on working quotes the code that it is about to change, and types names that it saw before.
So a run of lines ranks by what it adds to those already kept: lines, by whose they are, how recent and how near
to the work in hand; and names, by how often they came up. Each is divided by the run's tokens.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import exp2

from ctxladder_core.conversation.entry import Act
from ctxladder_core.conversation.weight import UNIT, weigh
from ctxladder_core.shrink.careful import items
from ctxladder_core.shrink.careful.items import Item, Offer, Passage, Piece, Voice
from ctxladder_core.shrink.careful.passages import (
    Focus,
    Passages,
    declared_in,
    is_prose,
    log_runs,
    names_in,
    paragraphs,
)
from ctxladder_core.shrink.ladder import Draft
from ctxladder_core.shrink.stand_ins import is_error_line

# The rank of a token, before its age is counted.
_LINES = {Voice.WRITTEN: 1.0, Voice.INPUT: 1.0, Voice.VIEWED: 0.2, Voice.OUTPUT: 0.03, Voice.LOG: 0.8}
_EDITED_FILE = 0.6
_IN_HAND = 0.7
"""A view of a file that the agent edits or speaks of fades no further than this."""
_SENTENCES = 2.0
_OWN_SENTENCES = 2.0
_ERROR = 2.0
_PAST_ERROR = 1.5
_END = 2.0
_MENTION = 0.5
_OUTPUT_NAME = 2.0
_AS_A_CALL = 0.04
_PICTURE = 0.05

_DECLARED = 1.5
_PATH = 2.0
_NAME = 7.0
"""A name is worth so many tokens of fresh code."""
_TOPICAL = 0.5
"""Code is worth this much more where it has a name that the agent just typed, and half of that in the next run."""
_ASKED_FOR_LINES = 400
_ASKED_FOR_RUNS = 12
"""So much of a file that the latest prompt names comes first, and so many runs that use a name from it."""
_HALF_LIFE = 25
"""Exchanges. A rank fades with age, but never below `_OLDEST` of itself."""
_OLDEST = 0.15
_RUN_LINES = 3, 6
_PAGE_CHARS = 2000
_GAP_TOKENS = 3

_DOCUMENTS = (".md", ".rst", ".txt")
_COUNTER = re.compile(r"\d\w*")
_IDENTIFIER = re.compile(r"\d.*\d.*\d")
"""A word of a log with so many digits is an id or a time, which no one will type."""
_LISTING = re.compile(r"[-dl][-rwxsStT]{9}[@+.]? +\d|total \d+$")


def shape_of(line: str) -> str:
    """Equal for lines of a log that differ only in their numbers, and so say the same."""
    return _COUNTER.sub("", line.strip())


def freshness(age: int) -> float:
    return _OLDEST + (1 - _OLDEST) * exp2(-age / _HALF_LIFE)


class Work:
    """Give it exchanges newest first: what it has seen tells it which older ones are out of date."""

    def __init__(self, draft: Draft, passages: Passages, focus: Focus) -> None:
        self._source, self._passages, self._focus = draft.source, passages, focus
        self._mentions: Counter[str] = Counter()
        self._topics = {part: 1.0 for name in focus.spoken_of for part in name.split(".")}
        self._worths: dict[str, float] = {}
        self._replaced: set[str] = set()
        self._attempts: set[object] = set()
        self._outputs: set[int] = set()
        self._successes: dict[object, Item] = {}
        self._named_runs = 0
        self.superseded: dict[int, str] = {}
        """The results that a later one shows again or replaces, each with the reason."""

    def offers(self, exchanges: Sequence[tuple[int, Item]], scale: float) -> Iterator[Offer]:
        """The offers of exchanges, each given with its age. `scale` is what is left of their ranks."""
        for age, item in exchanges:
            self._count_names(item, freshness(age))
        self._worths = {name: _worth(name, mentions) for name, mentions in self._mentions.items()}
        for age, item in exchanges:
            sequel = self._sequel(item)
            for piece, base, gains, ceiling, _ in self._exchange(item, age):
                scaled = gains if scale == 1 else {key: gain * scale for key, gain in gains.items()}
                yield Offer(piece, base * scale, scaled, ceiling * scale, sequel)

    def pasted(self, item: Item, passage: Passage, fresh: float) -> Iterator[Offer]:
        """A paste in a prompt or a note ranks like output."""
        yield from self._output(item, passage, fresh)
        yield Offer(Piece(item, item.first), items.SPARE * fresh / 2)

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

    def _count_names(self, item: Item, fresh: float) -> None:
        for passage in self._passages.of(item):
            is_typed = passage.place == item.first
            names = names_in("".join([passage.subject, " ", *passage.lines]))
            self._mentions.update(dict.fromkeys(names, 2 if is_typed else 1))
            for part in (part for name in names for part in name.split(".")) if is_typed else ():
                self._topics.setdefault(part, fresh)

    def _exchange(self, item: Item, age: int) -> Iterator[Offer]:
        fresh, passages = freshness(age), self._passages.of(item)
        call, result = item.places[:2]
        is_superseded = self._note_if_superseded(call, result)
        subjects = " ".join(f"{passage.verb} {passage.subject}" for passage in passages)
        tokens = _tokens(subjects)
        gains = {subjects: _MENTION * fresh} | self._name_gains(subjects, 2 * fresh / tokens)
        yield Offer(Piece(item), _AS_A_CALL, gains)
        for passage in passages:
            if is_superseded and passage.place == result and not self._source[result].failed:
                yield from self._stale(item, passage, fresh)
            elif passage.voice is Voice.OUTPUT:
                yield from self._output(item, passage, fresh)
            elif passage.voice in _LINES:
                yield from self._code(item, passage, fresh)
        if not is_superseded and (declared := passages[-1].declared):
            gain = _DECLARED * fresh**0.5 / _tokens(", ".join(declared))
            yield Offer(Piece(item, outline=True), 0, {name: self._worths.get(name, _NAME) * gain for name in declared})
        if not self._source[result].failed:
            self._replaced.update(line.strip() for passage in passages for line in passage.replaced)
        yield Offer(Piece(item, call), _AS_A_CALL * (1 + 4 * exp2(-age / 8)))
        for place in item.attached:
            yield Offer(Piece(item, place), min(_AS_A_CALL, _PICTURE * fresh))
        yield Offer(Piece(item, result), items.SPARE * fresh / (8 if is_superseded else 2))

    def _stale(self, item: Item, passage: Passage, fresh: float) -> Iterator[Offer]:
        """Of output that a later call replaces, only the errors still say something: what was wrong."""
        for run in log_runs(passage.lines):
            first = passage.lines[run.start]
            gains = {shape_of(first): _PAST_ERROR * fresh} if is_error_line(first) else {}
            yield Offer(Piece(item, None, passage, run), items.SPARE * fresh / 4, gains)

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

    def _code(self, item: Item, passage: Passage, fresh: float) -> Iterator[Offer]:
        call, worth = self._source[item.first], _LINES[passage.voice]
        if passage.voice is Voice.VIEWED and self._focus.is_being_edited(call):
            worth, fresh = _EDITED_FILE, max(fresh, _IN_HAND)
        is_asked_for = passage.voice is not Voice.INPUT and self._focus.names_file_of(call)
        is_document = passage.subject.endswith(_DOCUMENTS)
        nearby = 0.0
        for run in paragraphs(passage.lines, *_RUN_LINES):
            lines = passage.lines[run.start : run.stop]
            text = "".join(lines)
            tokens, names = _tokens(text), names_in(text)
            parts = {part for name in names for part in name.split(".")}
            nearby = max([nearby / 2, *[self._topics.get(part, 0) for part in parts]])
            rank = worth * (1 + _TOPICAL * nearby) * fresh
            if passage.place == item.first and (is_document or is_prose(text)):
                rank = max(rank, _OWN_SENTENCES * fresh)
            ceiling = items.BEST_WORK
            if (is_asked_for and run.start < _ASKED_FOR_LINES) or self._is_asked_about(lines, text):
                rank, ceiling = 2 * items.NAMED, items.NAMED
            keys = [key for key in map(str.strip, lines) if key not in self._replaced]
            each, naming = rank / len(text), fresh**0.5 / tokens
            gains = {key: each * len(key) for key in keys}
            gains |= {name: self._worths.get(name, _NAME) * naming for name in names}
            yield Offer(Piece(item, None, passage, run), items.SPARE * fresh, gains, ceiling)

    def _is_asked_about(self, lines: Sequence[str], text: str) -> bool:
        """Whether a run declares what the latest prompt names, or is among the newest few that use it."""
        if not self._focus.is_named_in(text):
            return False
        self._named_runs += 1
        is_declared = any(map(self._focus.is_named_in, declared_in(lines)))
        return is_declared or self._named_runs <= _ASKED_FOR_RUNS

    def _output(self, item: Item, passage: Passage, fresh: float) -> Iterator[Offer]:
        count, failed = len(passage.lines), self._source[passage.place].failed
        said = 0
        for run in log_runs(passage.lines):
            lines = passage.lines[run.start : run.stop]
            text = "".join(lines)
            gains: dict[str, float] = {}
            if not _LISTING.match(lines[-1]):
                rank = _LINES[Voice.OUTPUT]
                if is_prose(text):
                    rank, said = max(rank, _SENTENCES * _further(said)), said + len(text)
                if is_error_line(lines[0]) or (failed and run.stop == count):
                    rank = _ERROR
                elif run.start == 0 or run.stop == count:
                    rank = max(rank, _END)
                rank = max(rank * fresh, _ERROR if self._focus.is_named_in(text) else 0)
                gains = {shape_of(line): rank * len(line) / len(text) for line in lines}
                names = self._name_gains(text, fresh**0.5 * _OUTPUT_NAME / _tokens(text))
                gains |= {name: gain for name, gain in names.items() if not _IDENTIFIER.search(name)}
            yield Offer(Piece(item, None, passage, run), items.SPARE * fresh, gains)

    def _name_gains(self, text: str, scale: float) -> dict[str, float]:
        return {name: self._worths.get(name, _NAME) * scale for name in names_in(text)}


def _worth(name: str, mentions: int) -> float:
    """Further mentions add less and less."""
    is_path = "/" in name and "." in name[-5:]
    return _NAME * float(mentions ** (1 / 3)) * (_PATH if is_path else 1)


def _further(chars: int) -> float:
    """Each further sentence of one output adds less, so that a long page does not push all else out."""
    return 1 / (1 + chars / _PAGE_CHARS)


def _tokens(text: str) -> float:
    return weigh(text) / UNIT + _GAP_TOKENS
