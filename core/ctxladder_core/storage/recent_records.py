"""Remembers decoded records, so that one with thousands of bodies is not decoded again for each of them.

Readers go back and forth between a call and its result, so the last record alone is not enough. But a record with
few bodies is cheap to decode once for each, and keeping those would make memory follow the session's size.
"""

from collections.abc import Callable, Hashable

_FEW_BODIES = 8
_MOST_CHARS = 32_000_000
_LEAST_RECORDS = 4
"""So many stay, however large they are."""


class RecentRecords:
    """The last record that was asked for, and the latest of those with many bodies. It takes no lock."""

    def __init__(self) -> None:
        self._last: tuple[Hashable, list[str]] = None, []
        self._crowded: dict[Hashable, tuple[list[str], int]] = {}
        self._chars = 0

    def bodies(self, place: Hashable, decode: Callable[[], list[str]]) -> list[str]:
        if place in self._crowded:
            self._crowded[place] = self._crowded.pop(place)
            return self._crowded[place][0]
        if place == self._last[0]:
            return self._last[1]
        bodies = decode()
        if len(bodies) <= _FEW_BODIES:
            self._last = place, bodies
            return bodies
        chars = sum(map(len, bodies))
        self._crowded[place] = bodies, chars
        self._chars += chars
        while self._chars > _MOST_CHARS and len(self._crowded) > _LEAST_RECORDS:
            self._chars -= self._crowded.pop(next(iter(self._crowded)))[1]
        return bodies
