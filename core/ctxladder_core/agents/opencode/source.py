"""Finds and recognises OpenCode's sessions."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.agents.opencode import database, home
from ctxladder_core.agents.opencode.sessions import DatabaseSession, ExportReader, is_export
from ctxladder_core.agents.source import Listing, Source
from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.records.files import Sample, file_version
from ctxladder_core.records.session import DocumentSession, OpenSession

_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


class OpenCodeSource(Source):
    def folders(self) -> list[Path]:
        return [home.database().parent]

    def listings(self) -> Iterable[Listing]:
        return _listings(put_away=False)

    def archived(self) -> Iterable[Listing]:
        return _listings(put_away=True)

    def holds(self, location: Path) -> bool:
        return _is_database(location) or _is_in_database(location)

    def recognises(self, sample: Sample) -> bool:
        return is_export(sample.record)

    def open(self, location: Path, toolbox: Toolbox, sample: Sample | None) -> OpenSession:
        if sample:
            return DocumentSession(location, partial(ExportReader, toolbox))
        _refuse_whole_database(location)
        return DatabaseSession(location, toolbox)

    def summarise(self, location: Path, toolbox: Toolbox) -> Conversation | None:
        return DatabaseSession(location, toolbox).summarise() if _is_in_database(location) else None

    def version(self, location: Path) -> tuple[int, ...]:
        if not _is_in_database(location):
            return file_version(location.stat())
        try:
            with database.rows_at(location) as rows:
                return rows.stamp()
        except InputError as error:
            raise OSError(error.message) from None

    def redact(self, location: Path, out: Path, toolbox: Toolbox, sample: Sample | None) -> list[Path]:
        from ctxladder_core.agents.opencode.redaction import redact_export, redact_rows

        if sample:
            return redact_export(location, out, toolbox)
        _refuse_whole_database(location)
        with database.rows_at(location) as rows:
            return redact_rows(rows, out, toolbox)


def _listings(put_away: bool) -> list[Listing]:
    path = home.database()
    try:
        return database.listings(path, put_away) if path.is_file() else []
    except (InputError, OSError):  # Opening the database itself will say why.
        return [] if put_away else [Listing(path.name, path, 0, 0)]


def _is_database(path: Path) -> bool:
    return (path.suffix in _DATABASE_SUFFIXES or path == home.database()) and os.path.isfile(path)  # noqa: PTH113  (it never raises)


def _is_in_database(location: Path) -> bool:
    return _is_database(location.parent)


def _refuse_whole_database(location: Path) -> None:
    if not _is_in_database(location):
        example = next((listing.id for listing in database.listings(location)), "ID")
        raise InputError("NOT_A_SESSION", f"is a database; name one of its sessions, as in {location / example}")
