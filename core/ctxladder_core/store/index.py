"""An export's index: which entries its texts hold, and where they stood. This is a stored format.

A *place* is a position in the source's history before it was shrunk. An export may store a million entries, so
they are listed in columns, and nothing is listed that can be worked out again from a body.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Final, Literal, Self

import msgspec

from ctxladder_core.base.compression import zstd
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import reporting_reads
from ctxladder_core.conversation.entry import CALL, IMAGE, RESULT, Entry, Kind, digest

INDEX: Final = ".index"
NOWHERE: Final = -1
"""The place of what was not in the history: reasoning, or a note that we added."""
_HEADING_END = b" =====\n"


class Contents(msgspec.Struct, frozen=True, gc=False):
    """The entries in one stored text."""

    sha256: str
    sizes: list[int]
    """The bytes that each takes, with its heading."""
    places: list[int]
    kinds: list[Kind]
    call_ids: list[str]
    tools: list[str]
    qualifiers: list[str]
    input_keys: list[str]
    failed: list[bool]
    freeform: list[bool]
    sealed: list[bool]

    @classmethod
    def of(cls, sha256: str, sizes: list[int], places: list[int], entries: Sequence[Entry]) -> Self:
        return cls(
            sha256, sizes, places,
            [entry.kind for entry in entries], [entry.call_id for entry in entries],
            [entry.tool for entry in entries], [entry.qualifier for entry in entries],
            [entry.input_key for entry in entries], [entry.failed for entry in entries],
            [entry.freeform for entry in entries], [entry.sealed for entry in entries],
        )  # fmt: skip

    def body(self, piece: bytes) -> bytes:
        """An entry's body, from the bytes that it takes. Only in a text of several does it have a heading."""
        return piece if len(self.sizes) == 1 else piece[piece.index(_HEADING_END) + len(_HEADING_END) : -1]


class Written(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """An entry of the new session."""

    key: str
    kind: Kind
    place: int
    stands_for: int | None
    """Which of the index's `texts` has the entries that come back in its place."""


class Index(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    texts: list[Contents]
    history: list[Written]
    """Empty if nothing in it can be restored."""
    prompts: list[int]
    """The place of each prompt."""
    settled: dict[int, str]
    """By place, the stand-ins that come back instead of their originals, such as those that a plan made."""
    kept: Contents | None = None
    """What the new session got whole. It is read only once that is gone. Earlier releases did not store it."""

    def encode(self) -> bytes:
        return zstd.compress(msgspec.msgpack.encode(self), 1)


def key_of(entry: Entry, body: str | None = None) -> str:
    """What an entry is known by when it is read back. A sink may respell inputs, empty results and images."""
    if entry.kind in (CALL, RESULT, IMAGE):
        return f"{entry.kind} {entry.call_id}"
    return f"{entry.digest if body is None else digest(body):x}"


def read_index(path: Path) -> Index:
    with reporting_reads(path):
        try:
            return msgspec.msgpack.decode(zstd.decompress(path.read_bytes()), type=Index)
        except (ValueError, zstd.ZstdError):
            raise InputError("STORE_DAMAGED", "the index is damaged, or of a later release") from None
