"""Turns texts, images and PDFs into one model's tokens, and learns a session's own rate from its usage figures.

Between two replies, the request grows by exactly the entries between them. Each such interval compares a
known number of tokens with a known weight. The table's rate counts as a little evidence of its own, so a
few intervals refine it and many replace it.
"""

import base64
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base.text import counted
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    LEFT_BEHIND,
    OPAQUE,
    PROMPT,
    REASONING,
    RESULT,
    Entry,
    Kind,
    Picture,
)
from ctxladder_core.conversation.model import Conversation, UsageSample
from ctxladder_core.conversation.weight import UNIT

PDF: Final = "application/pdf"
PDF_URL: Final = f"data:{PDF};base64,"
"""How the body of such an entry starts."""
_PAGE = re.compile(rb"/Type\s{0,8}/Page(?![A-Za-z0-9])")
_PACKED = re.compile(rb"/ObjStm(?:(?!/ObjStm|stream).){0,400}+stream\r?\n", re.DOTALL)
_MOST_UNPACKED = 32 * 1024 * 1024
_MESSAGE_FRAMING = 4
_RECENT = 300
"""Intervals. More would cost time and add no accuracy."""
_FEWEST = 3
_TABLE_EVIDENCE = 3_000
"""How many tokens of evidence the table's rate is worth."""
_BELIEVABLE = 2.0
"""An interval this many times off the table's rate saw something that the file does not show."""
_LARGEST_WINDOW = 2_000_000
TABLE_SPREAD = 0.2
_CALIBRATED_SPREAD = 0.08


class ImageLimits(Struct, frozen=True):
    """What a model's API accepts in one request."""

    count: int = 100
    chars: int = 5 * 1024 * 1024
    """Of base64, for each image."""
    total_chars: int = 24 * 1024 * 1024
    edge: int = 8000
    crowd: int = 20
    crowded_edge: int = 2000
    """The longest edge when a request has more than `crowd` images."""
    pages: int = 100
    """Of all its PDFs."""


def _scaled(width: int, height: int, edge: int) -> tuple[float, float]:
    scale = min(1, edge / max(width, height, 1))
    return width * scale, height * scale


def by_scaled_area(width: int, height: int) -> int:
    return min(1600, math.ceil(math.prod(_scaled(width, height, 1568)) / 750))


def by_patches_of_28(width: int, height: int) -> int:
    return min(4784, math.prod(math.ceil(side / 28) for side in _scaled(width, height, 2576)))


def by_patches_of_32(width: int, height: int) -> int:
    return math.ceil(min(2500, math.ceil(width / 32) * math.ceil(height / 32)) * 1.2)


def by_tiles(width: int, height: int) -> int:
    return 258 * math.prod(math.ceil(side / 768) for side in _scaled(width, height, 3072))


def count_pages(url: str) -> int:
    """A page that was revised counts twice. A file that is damaged or locked has none that we can see."""
    try:
        data = base64.b64decode(url.removeprefix(PDF_URL), validate=True)
    except ValueError:
        return 0
    if b"%PDF-" not in data[:1024] or b"%%EOF" not in data[-1024:]:
        return 0
    return sum([len(_PAGE.findall(part)) for part in (data, *_unpacked(data))])


def _unpacked(data: bytes) -> Iterator[bytes]:
    """The compressed streams in which newer files keep their objects."""
    room = _MOST_UNPACKED
    for part in _PACKED.split(data)[1:]:
        with suppress(zlib.error):
            yield (objects := zlib.decompressobj().decompress(part, room))
            room -= len(objects)
        if not room:
            return


def _by_area(width: int, height: int) -> int:
    return min(1600, width * height // 750)


class Meter(Struct, frozen=True, dict=True):
    """A model family's rates. The catalogue lists them, and a session's own figures refine them."""

    family: str = "generic"
    rate: float = 1.0
    """Tokens for each `UNIT` of weight."""
    call_framing: int = 40
    """What a call and its result cost beyond their text."""
    overhead: int = 0
    """The system prompt, tool definitions and boilerplate of a fresh request."""
    keeps_reasoning: bool = False
    """Whether the reasoning of earlier turns stays in the context."""
    result_bytes: int | None = None
    """The client cuts a longer result before it sends it."""
    image: Callable[[int, int], int] = _by_area
    page: int = 3000
    """What one page of a PDF costs at most, unless it is very dense."""
    guard: int = 0
    """The most that the client puts around a note that has a sender."""

    @cached_property
    def _framing(self) -> dict[Kind, int]:
        # The 1 rounds each entry's text up.
        return dict.fromkeys(Kind, _MESSAGE_FRAMING + 1) | {
            CALL: self.call_framing + 1,
            REASONING: 0,
            OPAQUE: 0,
        }

    def costs(self, entries: Iterable[Entry]) -> list[int]:
        """The tokens of each entry."""
        scale, framing = self.rate / UNIT, self._framing
        return [
            int(entry.weight * scale) + framing[entry.kind] + entry.guard_tokens
            if entry.picture is None
            else self._picture(entry.picture) + framing[entry.kind]
            for entry in entries
        ]

    def _picture(self, picture: Picture) -> int:
        return picture.pages * self.page if picture.pages else self.image(picture.width, picture.height)

    def cost(self, entry: Entry) -> int:
        return self.costs((entry,))[0]

    def framing(self, entries: Iterable[Entry]) -> int:
        """What the entries cost beyond their text."""
        return sum([self._framing[entry.kind] for entry in entries])

    def weight_within(self, tokens: int, kind: Kind = Kind.NOTE) -> int:
        """The most that a text may weigh if its entry is to cost at most `tokens`."""
        return max(0, int((tokens - self._framing[kind]) * UNIT / self.rate))

    def tokens_of(self, weight: int) -> int:
        """The tokens of text that is part of an entry."""
        return int(weight * self.rate / UNIT) + 1

    def with_margin(self, margin: float) -> "Meter":
        """The meter that a budget is fitted with: it counts on the safe side."""
        return replace(self, rate=self.rate * (1 + margin))


class Calibration(Struct, frozen=True):
    meter: Meter
    readings: tuple[UsageSample, ...]
    """The usage figures that can be believed."""
    method: str
    """How the rate was found, in words."""
    calibrated: bool = False
    spread: float = TABLE_SPREAD
    """How far off an estimate may be, as a share of it."""
    mean_reasoning: int = 0
    """The tokens of a reasoning entry that gives no sign of its size."""

    def sent(self, entries: Sequence[Entry]) -> list[int]:
        """What each of `entries` adds to the client's request, if they are the end of its history."""
        costs = _as_sent(self.meter, entries)
        current = True
        for index in reversed(range(len(entries))):
            entry = entries[index]
            if entry.kind is REASONING:
                costs[index] = (entry.weight // UNIT or self.mean_reasoning) if current else 0
            elif entry.kind is PROMPT:
                current = self.meter.keeps_reasoning
        return costs


def calibrate(conversation: Conversation, table: Meter) -> Calibration:
    """Fit `table` to the conversation, or fall back on it and say why."""
    readings = _believable(conversation, table)
    recent = readings[-_RECENT - 1 :]
    cuts = [compaction.index for compaction in conversation.compactions]
    samples = [
        sample
        for before, after in pairwise(recent)
        if not any(before.start < cut <= after.start for cut in cuts)
        and (sample := _sample(conversation.entries[before.start : after.start], before, after, table))
    ]
    thoughts = [reading.reasoning for reading in recent if reading.reasoning]
    mean_reasoning = sum(thoughts) // len(thoughts) if thoughts else 0
    if len(samples) < _FEWEST:
        inherited = conversation.lineage.rate if conversation.lineage else None
        if inherited and 1 / _BELIEVABLE <= inherited / table.rate <= _BELIEVABLE:
            method = "the rate calibrated on the session that this one was exported from"
            return Calibration(replace(table, rate=inherited), readings, method, True, _CALIBRATED_SPREAD)
        why = "too few usable" if conversation.readings else "no"
        method = f"the table's rate for {table.family} ({why} usage figures to calibrate on)"
        return Calibration(table, readings, method, mean_reasoning=mean_reasoning)
    observed, expected = (sum(column) for column in zip(*samples, strict=True))
    meter = replace(table, rate=table.rate * (observed + _TABLE_EVIDENCE) / (expected + _TABLE_EVIDENCE))
    trust = expected / (expected + _TABLE_EVIDENCE)
    return Calibration(
        replace(meter, overhead=_overhead(conversation, readings[0], meter)),
        readings,
        f"a rate calibrated on {counted(len(samples), 'interval')} ({observed:,} tokens) of this session",
        calibrated=True,
        spread=_CALIBRATED_SPREAD * trust + TABLE_SPREAD * (1 - trust),
        mean_reasoning=mean_reasoning,
    )


def calibrated_from(conversation: Conversation, table: Meter) -> int:
    """The place of the first entry whose weight the rate depends on."""
    recent = _believable(conversation, table)[-_RECENT - 1 :]
    return recent[0].start if recent else len(conversation.entries)


def _believable(conversation: Conversation, table: Meter) -> tuple[UsageSample, ...]:
    """Leave out figures that no window could hold and the text cannot explain, or that are next to nothing."""
    readings = conversation.readings
    text = table.tokens_of(sum(map(attrgetter("weight"), conversation.entries)))
    most = max(_LARGEST_WINDOW, 4 * text)
    least = 100 if text > 10_000 else 1
    return tuple([reading for reading in readings if least <= reading.input <= most >= reading.output >= 0])


def _sample(between: Sequence[Entry], before: UsageSample, after: UsageSample, table: Meter) -> tuple[int, int] | None:
    """The tokens that the text of an interval really took, and what the table expects; None if unclear."""
    kinds = {entry.kind for entry in between}
    if IMAGE in kinds or (PROMPT in kinds and not table.keeps_reasoning):
        return None
    said = [entry for entry in between if entry.kind is not REASONING]
    reasoning = before.reasoning
    if reasoning is None:
        reasoning = sum(entry.weight for entry in between if entry.kind is REASONING) // UNIT
    framing = table.framing(said)
    observed = after.input - before.input - reasoning - framing
    expected = sum(_as_sent(table, said)) - framing
    slack = table.call_framing
    plausible = expected / _BELIEVABLE - slack <= observed <= expected * _BELIEVABLE + slack
    return (observed, expected) if plausible and after.input > before.input else None


def _as_sent(meter: Meter, entries: Sequence[Entry]) -> list[int]:
    costs = meter.costs(entries)
    if limit := meter.result_bytes:
        for index, entry in enumerate(entries):
            if entry.chars > limit and entry.kind is RESULT:
                costs[index] = costs[index] * limit // entry.chars
    return costs


def _overhead(conversation: Conversation, first: UsageSample, meter: Meter) -> int:
    """What the first request held beyond the person's words, unless the file starts in the middle."""
    opening = (entry for entry in conversation.entries[: first.start] if entry.kind not in LEFT_BEHIND)
    overhead = first.input - sum(meter.costs(opening))
    return overhead if meter.overhead / 3 <= overhead <= meter.overhead * 2.5 else meter.overhead
