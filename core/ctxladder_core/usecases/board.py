"""The triage table, kept up to date. A row is read again when its session changes, or its time is up."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ctxladder_core.agents.source import SessionRef
from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.storage.session import OpenSession
from ctxladder_core.usecases.sessions import open_session
from ctxladder_core.usecases.triage import Listed, Row, by_urgency, find_sessions, read_row

_FOLLOWED = 24
"""This many of the latest sessions are read whole, and after that only as they grow."""
_MOST_FOLLOWED_BYTES = 64 << 20
_FIRST_ROWS = 12
_BATCH_SECONDS = 0.4


class Board:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._rows: dict[SessionRef, tuple[Listed, Row | None]] = {}
        self._followed: dict[SessionRef, OpenSession] = {}
        self._locations: dict[tuple[str, str], Path] = {}

    def location_of(self, row: Row) -> Path:
        return self._locations[row.session.provider, row.session.id]

    def scan(self, now: datetime, progress: Progress = no_progress) -> Iterator[list[Row]]:
        """Yield the table in order, now and then while files are read, and at last complete."""
        found = find_sessions()
        self._locations |= {(listed.ref.agent, listed.ref.id): listed.ref.location for listed in found}
        self._rows = {listed.ref: self._rows[listed.ref] for listed in found if listed.ref in self._rows}
        latest = {listed.ref for listed in found[:_FOLLOWED] if listed.listing.size <= _MOST_FOLLOWED_BYTES}
        self._followed = {ref: session for ref, session in self._followed.items() if ref in latest}
        outdated = [listed for listed in found if self._is_outdated(listed, now)]
        due = time.monotonic() + _BATCH_SECONDS
        for count, listed in enumerate(outdated, 1):
            progress(count / len(outdated))
            self._read(listed, now, progress)
            if count == _FIRST_ROWS or time.monotonic() > due:
                yield self._table(now)
                due = time.monotonic() + _BATCH_SECONDS
        yield self._table(now)
        provisional = [
            listed for listed, row in self._rows.values() if listed.ref in latest and row and row.provisional
        ]
        for listed in provisional:
            with suppress(CtxladderError):  # The row will say what is wrong.
                self._followed[listed.ref] = open_session(listed.ref.location)
            self._read(listed, now, progress)
        if provisional:
            yield self._table(now)

    def _is_outdated(self, listed: Listed, now: datetime) -> bool:
        known, row = self._rows.get(listed.ref, (None, None))
        return known != listed or bool(row and (row.error or (row.expires_at and now >= row.expires_at)))

    def _read(self, listed: Listed, now: datetime, progress: Progress) -> None:
        whole = None
        if session := self._followed.get(listed.ref):
            with suppress(CtxladderError):  # The row will say what is wrong.
                whole = session.read(progress)
        self._rows[listed.ref] = listed, read_row(listed, now, self._threshold, whole)

    def _table(self, now: datetime) -> list[Row]:
        return by_urgency([row for _, row in self._rows.values() if row], now)
