"""The triage table, kept up to date. A row is read again when its file changes, or its time is up."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from ctxladder_core.errors import CtxladderError
from ctxladder_core.files.session_file import SessionFile
from ctxladder_core.progress import Progress, no_progress
from ctxladder_core.triage import Listed, Row, by_urgency, find_sessions, read_row

_FOLLOWED = 24
"""This many of the latest sessions are read whole, and after that only as they grow."""
_MOST_FOLLOWED_BYTES = 64 << 20
_FIRST_ROWS = 12
_BATCH_SECONDS = 0.4


class Board:
    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._rows: dict[Path, tuple[Listed, Row | None]] = {}
        self._followed: dict[Path, SessionFile] = {}
        self._paths: dict[tuple[str, str], Path] = {}

    def path_of(self, row: Row) -> Path:
        return self._paths[row.session.provider, row.session.id]

    def scan(self, now: datetime, progress: Progress = no_progress) -> Iterator[list[Row]]:
        """Yield the table in order, now and then while files are read, and at last complete."""
        found = find_sessions()
        self._paths |= {(listed.client.name, listed.id): listed.path for listed in found}
        self._rows = {listed.path: self._rows[listed.path] for listed in found if listed.path in self._rows}
        latest = {listed.path for listed in found[:_FOLLOWED] if listed.version[1] <= _MOST_FOLLOWED_BYTES}
        self._followed = {path: file for path, file in self._followed.items() if path in latest}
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
            listed for listed, row in self._rows.values() if listed.path in latest and row and row.provisional
        ]
        for listed in provisional:
            self._followed[listed.path] = SessionFile(listed.path)
            self._read(listed, now, progress)
        if provisional:
            yield self._table(now)

    def _is_outdated(self, listed: Listed, now: datetime) -> bool:
        known, row = self._rows.get(listed.path, (None, None))
        return known != listed or bool(row and (row.error or (row.expires_at and now >= row.expires_at)))

    def _read(self, listed: Listed, now: datetime, progress: Progress) -> None:
        whole = None
        if file := self._followed.get(listed.path):
            with suppress(CtxladderError):  # The row will say what is wrong.
                whole = file.read(progress)
        self._rows[listed.path] = listed, read_row(listed, now, self._threshold, whole)

    def _table(self, now: datetime) -> list[Row]:
        return by_urgency([row for _, row in self._rows.values() if row], now)
