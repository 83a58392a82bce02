"""Chooses the lines of old work that are worth their tokens.

An agent that goes on working types names (paths, functions, flags) that it saw before, and quotes the code
that it is about to change. So a line is worth the names in it that nothing else in the result will show, and
a name is worth more the more often and the more lately it came up, and if the agent typed it itself. Error
lines, the ends of an output, the agent's own words and the code of the files being edited have a worth of
their own. Lines are taken best first, by worth for weight, until the room is used.
"""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp2
from typing import NamedTuple

from ctxladder_core.conversation.weight import weigh
from ctxladder_core.shrink.excerpt import GAP_WEIGHT, LINE_WEIGHT, is_error_line

_WORD = re.compile(r"[A-Za-z_][\w./-]{4,120}\w", re.ASCII)
_COMPOUND = re.compile(r"[a-z0-9][A-Z]|[_./]")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_NUMBERING = re.compile(r"\s*(?:\d+[→\t:-]|[-+])?\s*")
_DECLARATION = re.compile(
    r"(?:(?:export|pub|public|async|static)\s+)*(?:def|class|func|fn|function|type|interface|struct|enum|trait|impl)\s"
    r"|#{1,3} "
)

# Worth, in units of one line of code that the agent has just written.
_ERROR = 1.0
_END = 0.3
_DECLARED = 0.1
_NAME = 0.3
_ANSWER = 3.0
"""The first and the last line of an answer to the person, however old: later prompts refer to them."""

_TYPED = 2.0
"""A name counts this many times more where the agent or the person typed it, or where it stands in code."""
_FULL_LINE = 32
"""Characters. A shorter line, such as `return nil`, says little."""
_HALF_LIFE = 20
"""Exchanges. Worth fades with age, but never below `_OLDEST` of itself."""
_OLDEST = 0.2
_TOPICAL = 1.5
"""Code is worth this much more at a name that the agent just typed. That fades by `_NEARNESS` a line."""
_NEARNESS = 0.85


@dataclass(frozen=True)
class Passage:
    """The lines of one entry."""

    lines: Sequence[str]
    age: int
    """How many exchanges and messages have followed it."""
    typed: bool
    """The agent or the person wrote it."""
    worth: float = 0
    """What each of its lines is worth in itself."""
    is_code: bool = False
    failed: bool = False
    is_answer: bool = False
    replaced: Collection[str] = ()
    """Lines that an edit took out. No older view of them is worth showing."""

    @property
    def freshness(self) -> float:
        return _OLDEST + (1 - _OLDEST) * exp2(-self.age / _HALF_LIFE)

    @cached_property
    def bare(self) -> list[str]:
        return list(map(_bare, self.lines))

    @cached_property
    def names(self) -> set[str]:
        """The words that are paths or compound identifiers."""
        return {word for word in set(_WORD.findall("\n".join(self.lines))) if _COMPOUND.search(word)}


class KeyLine(NamedTuple):
    passage: int
    line: int
    weight: int


class _Candidate(NamedTuple):
    """A line on the heap: the best worth for weight first, and of equals the newest."""

    rank: float
    newness: int
    line: int
    weight: int
    own: float
    """Its worth apart from its names."""
    names: list[str]
    scale: float


def rank_key_lines(
    passages: Sequence[Passage], staying: Sequence[Passage], room: int, report_progress: Callable[[], None]
) -> list[KeyLine]:
    """The best lines of `passages` (oldest first), best first, that weigh at most `room` in all."""
    shown = {name for passage in staying for name in passage.names}
    quoted = {line for passage in staying for line in passage.bare}
    typed = Counter(line for passage in (*passages, *staying) if passage.typed for line in set(passage.bare))
    value, topics = _name_values([*passages, *staying])

    def candidate(newness: int, line: int, weight: int, own: float, names: list[str], scale: float) -> _Candidate:
        worth = own + scale * sum([value[name] for name in names])
        return _Candidate(-worth / weight, newness, line, weight, own, names, scale)

    heap = []
    for number, passage in reversed(list(enumerate(passages))):
        report_progress()
        scale = _NAME * (_TYPED if passage.is_code or passage.typed else 1)
        for index, own, words in _new_lines(passage, topics, quoted):
            names = [word for word in words if word in value and word not in shown]
            weight = weigh(passage.bare[index]) + LINE_WEIGHT + GAP_WEIGHT // 2
            own *= min(3, max(1, typed[passage.bare[index]]))  # What it typed again and again, it will again.
            heap.append(candidate(-number, index, weight, own, names, scale))
        quoted.update(map(_bare, passage.replaced))
    heapq.heapify(heap)

    chosen = []
    while heap and room > LINE_WEIGHT * 4:
        _, newness, index, weight, own, names, scale = heapq.heappop(heap)
        new = [name for name in names if name not in shown]
        if len(new) < len(names):
            # Lines taken since have shown some of its names, so it waits its turn at what it is worth now.
            heapq.heappush(heap, candidate(newness, index, weight, own, new, scale))
        elif weight <= room:
            room -= weight
            shown.update(new)
            chosen.append(KeyLine(-newness, index, weight))
    return chosen


def _new_lines(passage: Passage, topics: dict[str, float], quoted: set[str]) -> Iterator[tuple[int, float, list[str]]]:
    """The lines not yet in `quoted`, which they join: each one's index, its own worth, and its words."""
    last, freshness, nearby = len(passage.lines) - 1, passage.freshness, 0.0
    gist = _gist(passage.bare) if passage.is_answer else ()
    for index, bare in enumerate(passage.bare):
        if len(bare) < 4:
            continue
        words = _WORD.findall(bare)
        if passage.is_code:
            nearby = max([nearby * _NEARNESS, *[topics.get(part, 0) for word in words for part in word.split(".")]])
        # Lines of a log that differ only in their numbers say the same.
        form = bare if passage.typed or passage.is_code else bare.translate(_NO_DIGITS)
        if form in quoted or bare in quoted:
            continue
        quoted.add(form)
        own = passage.worth * min(1, len(bare) / _FULL_LINE) ** 3 * (1 + _TOPICAL * nearby)
        if _DECLARATION.match(bare):
            own += _DECLARED
        elif not passage.typed and not passage.is_code:
            own += _END * (index in (0, last)) + (_ERROR * (1 + passage.failed) if is_error_line(bare) else 0)
        yield index, own * freshness + _ANSWER * (index in gist), words


def _gist(lines: Sequence[str]) -> set[int]:
    """The first line, with what it introduces, and the last one that introduces nothing."""
    filled = [index for index, line in enumerate(lines) if line]
    whole = [index for index in filled if not lines[index].endswith(":")]
    return {*filled[:1], *whole[:1], *whole[-1:]}


def _bare(line: str) -> str:
    """A line without its number, diff sign and indentation, so that two views of it compare equal."""
    prefix = _NUMBERING.match(line)
    return line[prefix.end() if prefix else 0 :].rstrip()


def _name_values(passages: Sequence[Passage]) -> tuple[dict[str, float], dict[str, float]]:
    """What each name is worth, and how lately each was typed. Further mentions add less and less."""
    mentions: dict[str, float] = {}
    topics: dict[str, float] = {}
    for passage in passages:
        freshness = passage.freshness
        weight = freshness * (_TYPED if passage.typed else 1)
        for name in passage.names:
            mentions[name] = mentions.get(name, 0) + weight
            for part in name.split(".") if passage.typed else ():
                if _COMPOUND.search(part):
                    topics[part] = max(topics.get(part, 0), freshness)
    return {name: weight**0.25 for name, weight in mentions.items()}, topics
