"""Turns entries into one model's tokens: texts, images and PDFs."""

import base64
import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.conversation.entry import CALL, OPAQUE, REASONING, Entry, Kind, Picture
from ctxladder_core.conversation.weight import UNIT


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


PDF: Final = "application/pdf"
PDF_URL: Final = f"data:{PDF};base64,"
"""How the body of such an entry starts."""

_PAGE = re.compile(rb"/Type\s{0,8}/Page(?![A-Za-z0-9])")
_PACKED = re.compile(rb"/ObjStm(?:(?!/ObjStm|stream).){0,400}+stream\r?\n", re.DOTALL)
_MOST_UNPACKED = 32 * 1024 * 1024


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


_MESSAGE_FRAMING = 4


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
