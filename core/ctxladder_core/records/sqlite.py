"""Reads a SQLite database that its agent may be writing, and that may hold more than sessions.

It is opened read-only, and SQLite itself refuses every statement but a query of the tables that were named.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final

from ctxladder_core.base.errors import ErrorCode, InputError
from ctxladder_core.records.files import file_version

_LOCK_SECONDS = 1.0
_QUERYING = frozenset({sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_TRANSACTION})
_LOCKED: Final = "DATABASE_LOCKED", "the database is locked by another program; try again once that is done"
_DAMAGED: Final = "DATABASE_DAMAGED", "the database is damaged"
_FAULTS: dict[int, tuple[ErrorCode, str]] = {
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_ERROR: ("UNKNOWN_VERSION", "the database is of a version that ctxladder does not know"),
}


class DatabaseView:
    """The database as it was at one moment. Texts come as bytes, since one may be damaged."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def tables(self) -> frozenset[str]:
        """The names of all of its tables."""
        return frozenset(as_text(name) for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'"))

    def query(self, statement: str, *values: str | int) -> Iterator[tuple[Any, ...]]:
        return self._connection.execute(statement, values)

    def record(self, statement: str, *values: str | int) -> dict[str, Any] | None:
        """The first row, by the names of its columns."""
        cursor = self._connection.execute(statement, values)
        row = cursor.fetchone()
        return {column[0]: value for column, value in zip(cursor.description, row, strict=True)} if row else None


def as_text(value: object) -> str:
    """A column that should hold a text. SQLite lets it hold anything."""
    return value.decode(errors="replace") if isinstance(value, bytes) else ""


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()


_idle: dict[tuple[Path, tuple[int, ...], frozenset[str]], _Connection] = {}
"""The connection that was used last. Opening one costs more than summarising a session or fetching a body."""


@contextmanager
def snapshot(path: Path, readable: frozenset[str]) -> Iterator[DatabaseView]:
    """Read the tables named in `readable`. Raises OSError, or an InputError that says what is wrong with the file."""
    key = path.absolute(), file_version(path.stat()), readable
    try:
        connection = _idle.pop(key, None) or _connect(path, readable)
        connection.execute("BEGIN")
        try:
            yield DatabaseView(connection)
        finally:
            connection.rollback()
    except sqlite3.Error as error:
        primary = getattr(error, "sqlite_errorcode", 0) & 0xFF
        code, sentence = _FAULTS.get(primary, ("UNREADABLE", "the database cannot be read"))
        raise InputError(code, f"{sentence} (SQLite: {error})") from None
    _idle.clear()
    _idle[key] = connection


def _connect(path: Path, readable: frozenset[str]) -> _Connection:
    address = f"{path.absolute().as_uri()}?mode=ro"
    connection = sqlite3.connect(
        address, timeout=_LOCK_SECONDS, uri=True, isolation_level=None, check_same_thread=False, factory=_Connection
    )
    connection.text_factory = bytes
    connection.set_authorizer(partial(_authorize, readable | {"sqlite_master"}))
    return connection


def _authorize(readable: frozenset[str], action: int, table: str | None, *_: str | None) -> int:
    allowed = table in readable if action == sqlite3.SQLITE_READ else action in _QUERYING
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
