"""The most that ctxladder accepts. Each limit is well above anything that a client writes."""

from collections.abc import Iterable

MIB = 1 << 20

LINE_BYTES = 128 * MIB
"""One line of a session."""

NESTING = 200
"""Levels of JSON, in a line of a session or in a protocol file."""

PROTOCOL_BYTES = 64 * MIB
"""A plan, an inventory, a gate request or a capsule."""

DOCUMENT_BYTES = 256 * MIB
"""A session that is held in memory: one JSON document, or a plain list of messages."""


def decompressed_bytes(compressed: int) -> int:
    """The most that a `.zst` file of this size may hold. Sessions compress about tenfold; bombs, far more."""
    return min(32 * 1024 * MIB, max(256 * MIB, 200 * compressed))


def too_deep(value: object) -> bool:
    """Whether decoded JSON is nested past the limit."""
    level: list[object] = [value]
    for _ in range(NESTING):
        level = [child for parent in level for child in _children(parent)]
        if not level:
            return False
    return any(isinstance(item, dict | list) for item in level)


def _children(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()
