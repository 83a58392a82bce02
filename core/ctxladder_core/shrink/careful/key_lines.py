"""Chooses the lines of old work that are worth their tokens.

An agent that goes on working types names (paths, functions, flags) that it saw before, and quotes the code
that it is about to change. So a line is worth the names in it that nothing else in the result will show, and
a name is worth more the more often and the more lately it came up, and if the agent typed it itself. Error
lines, the ends of an output, the agent's own words and the code of the files being edited have a worth of
their own. Lines are taken best first, by worth for weight, until the room is used.
"""

import heapq
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import log2
from typing import NamedTuple

from ctxladder_core.shrink.excerpt import ERROR_LINE, GAP_WEIGHT, LINE_WEIGHT
from ctxladder_core.tokens.weight import weigh

_WORD = re.compile(r"[A-Za-z_][\w./-]{4,120}\w", re.ASCII)
_COMPOUND = re.compile(r"[a-z0-9][A-Z]|[_./]")
_NUMBERING = re.compile(r"\s*(?:\d+[→\t:-]|[-+])?\s*")
_DECLARATION = re.compile(
    r"(?:(?:export|pub|public|async|static)\s+)*(?:def|class|func|fn|function|type|interface|struct|enum|trait|impl)\s"
    r"|#{1,3} "
)

import os
import functools

P = functools.cache(lambda k, d: float(os.environ.get(k, d)))
_TYPED = P("TYPED", 2.0)
_ERROR = P("ERR", 1.0)
_END = P("END", 0.3)
_DECLARED = P("DECL", 0.5)
_OLDEST = P("AGE", 0.25)
_HALF_LIFE = P("HALF", 20)
_TOPICAL = P("TOPIC", 0.5)
_NAME_POWER = P("NP", 0.5)
_NAME_AGE = P("NAGE", 0.5)


@dataclass(frozen=True, slots=True)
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

    @property
    def freshness(self) -> float:
        return _OLDEST + (1 - _OLDEST) * 0.5 ** (self.age / _HALF_LIFE)


class KeyLine(NamedTuple):
    passage: int
    line: int
    weight: int


def names_in(text: str) -> set[str]:
    """The words of `text` that are paths or compound identifiers."""
    return {word for word in set(_WORD.findall(text)) if _COMPOUND.search(word)}


def rank_key_lines(passages: Sequence[Passage], staying: Sequence[Passage], room: int) -> list[KeyLine]:
    """The best lines of `passages` (oldest first), best first, that weigh at most `room` in all."""
    shown = {name for passage in staying for name in names_in("\n".join(passage.lines))}
    quoted = {_bare(line) for passage in staying for line in passage.lines}
    value, topics = _name_values([*passages, *staying])

    heap = []
    for number in reversed(range(len(passages))):
        passage = passages[number]
        last, freshness = len(passage.lines) - 1, passage.freshness
        nearby = 0.0
        for index, line in enumerate(passage.lines):
            bare = _bare(line)
            if len(bare) < 4:
                continue
            words = _WORD.findall(bare)
            if passage.is_code:
                nearby = max(
                    nearby * P("DECAY", 0.85),
                    *[topics.get(part, 0) for word in words for part in word.split(".")],
                    0,
                )
            if bare in quoted:
                continue
            quoted.add(bare)
            own = passage.worth * min(len(bare), 120) / 40 * (1 + _TOPICAL * nearby)
            if _DECLARATION.match(bare):
                own += _DECLARED
            elif not passage.typed and not passage.is_code:
                own += _END * (index in (0, last)) + (
                    _ERROR * (1 + passage.failed) if ERROR_LINE.search(bare) else 0
                )
            names = [name for name in words if name in value and name not in shown]
            weight = weigh(line.strip()) + LINE_WEIGHT + GAP_WEIGHT // 2
            scale = P("CODEN", 1) if passage.is_code or passage.typed else 1
            worth = own * freshness + scale * sum([value[name] for name in names])
            heap.append((-worth / weight, -number, index, weight, own * freshness, names, scale))
    heapq.heapify(heap)

    chosen = []
    while heap and room > LINE_WEIGHT * 4:
        _, newer, index, weight, own, names, scale = heapq.heappop(heap)
        new = [name for name in names if name not in shown]
        if len(new) < len(names):
            # Lines taken since have shown some of its names, so it waits its turn at what it is worth now.
            heapq.heappush(
                heap,
                (
                    -(own + scale * sum([value[name] for name in new])) / weight,
                    newer,
                    index,
                    weight,
                    own,
                    new,
                    scale,
                ),
            )
        elif weight <= room:
            room -= weight
            shown.update(new)
            chosen.append(KeyLine(-newer, index, weight))
    return chosen


def _bare(line: str) -> str:
    """A line without its number, diff sign and indentation, so that two views of it compare equal."""
    prefix = _NUMBERING.match(line)
    return line[prefix.end() if prefix else 0 :].rstrip()


def _name_values(passages: Sequence[Passage]) -> tuple[dict[str, float], dict[str, float]]:
    mentions: dict[str, float] = {}
    topics: dict[str, float] = {}
    for passage in passages:
        weight = passage.freshness ** (2 * _NAME_AGE) * (_TYPED if passage.typed else 1)
        for name in names_in("\n".join(passage.lines)):
            mentions[name] = mentions.get(name, 0) + weight
            if passage.typed:
                for part in name.split("."):
                    if _COMPOUND.search(part):
                        topics[part] = max(topics.get(part, 0), passage.freshness)
    return {name: weight**_NAME_POWER for name, weight in mentions.items()}, topics
