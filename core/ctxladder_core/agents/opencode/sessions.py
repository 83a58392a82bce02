"""An open session: in the database, or in the JSON that either version exports."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from msgspec.json import encode

from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.agents.opencode.database import Rows, rows_at
from ctxladder_core.agents.opencode.reader import SessionReader
from ctxladder_core.agents.opencode.records import Row, Version
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import reporting_reads
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.records.decoding import ANY_RECORD, Record
from ctxladder_core.records.session import OpenSession, Reader, located, refuse_empty

_FEW_MESSAGES = 16
_TAIL_LENGTHS = (3, 12, 48, 192)
_ROWS_PER_REPORT = 256


class DatabaseSession(OpenSession):
    """It is read anew when it has changed, since the client rewrites its rows. No body is kept."""

    def __init__(self, location: Path, toolbox: Toolbox) -> None:
        self._location, self._toolbox = location.absolute(), toolbox
        self._conversation: Conversation | None = None

    def read(self, progress: Progress = no_progress) -> Conversation:
        with reporting_reads(self._location), rows_at(self._location) as rows:
            stamp = rows.stamp()
            if self._conversation is None or self._conversation.version != stamp:
                conversation = self._reader(rows).read(_reporting(rows, progress), rows.fetch)
                refuse_empty(conversation)
                self._conversation = located(conversation, self._location, stamp, 0)
            return self._conversation

    def summarise(self) -> Conversation | None:
        """The shortest tail that ends in a usage figure; or None if it is as well to read the session whole."""
        with reporting_reads(self._location), rows_at(self._location) as rows:
            count = rows.count()
            for length in (length for length in _TAIL_LENGTHS if max(length, _FEW_MESSAGES) < count):
                reader = self._reader(rows)
                if reader.info.revert:
                    return None
                tail = reader.read(rows.last_messages(length), rows.fetch)
                if tail.readings and all(each.index <= tail.readings[-1].start for each in tail.compactions):
                    return replace(located(tail, self._location, (), 0), title=tail.title or self._opening(rows))
        return None

    def _opening(self, rows: Rows) -> str:
        """The title of a session that has none."""
        head = self._reader(rows).read(islice(rows.messages(), _TAIL_LENGTHS[0]), rows.fetch)
        return located(head, self._location, (), 0).title

    def _reader(self, rows: Rows) -> SessionReader:
        findings = Findings()
        return SessionReader(rows.version, rows.info(findings), self._toolbox, findings)


def _reporting(rows: Rows, progress: Progress) -> Iterator[Row]:
    count = rows.count()
    for done, row in enumerate(rows.messages()):
        if not done % _ROWS_PER_REPORT:
            progress(done / max(count, done + 1))
        yield row


class ExportReader(Reader):
    """Takes `{"info": …, "messages": […]}` as its only record."""

    keeps_bodies = True
    has_read_a_prompt = False

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox, self._findings = toolbox, Findings()
        self._document: Record = {}

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        self._document = ANY_RECORD.decode(raw, self._findings, line) or {}

    def conversation(self) -> Conversation:
        if not is_export(self._document):
            raise InputError("UNRECOGNISED", "it is not one JSON document with an OpenCode session in it")
        messages = [message if isinstance(message, dict) else {} for message in self._document["messages"]]
        version = _version_of(messages)
        rows = [*map(_v1_row if version is Version.V1 else _v2_row, messages)]
        reader = SessionReader(version, self._document["info"], self._toolbox, self._findings)
        return reader.read(rows, lambda span: rows[span.line - 1])


def is_export(document: Record) -> bool:
    info = document.get("info")
    return isinstance(info, dict) and "id" in info and isinstance(document.get("messages"), list)


def _version_of(messages: list[Record]) -> Version:
    for message in messages:
        if "parts" in message or "type" in message:
            return Version.V1 if "parts" in message else Version.V2
    if messages:
        raise InputError("UNKNOWN_VERSION", "its messages are those of neither OpenCode 1.x nor 2.x")
    return Version.V2


def _v1_row(message: Record) -> Row:
    info, parts = message.get("info"), message.get("parts")
    parts = parts if isinstance(parts, list) else []
    return Row(_id_of(info), "", encode(info), [(_id_of(part), encode(part)) for part in parts])


def _v2_row(message: Record) -> Row:
    return Row(_id_of(message), str(message.get("type")), encode(message), [])


def _id_of(record: object) -> str:
    return str(record.get("id", "")) if isinstance(record, dict) else ""


def as_exported(rows: Rows) -> Iterator[Record]:
    """The messages of a session in the database, as the client would export them."""
    for row in rows.messages():
        own = {"id": row.id, **(ANY_RECORD.decode(row.data) or {})}
        parts = [(key, ANY_RECORD.decode(data) or {}) for key, data in row.parts]
        if rows.version is Version.V1:
            yield {"info": own, "parts": [{"id": key, **part} for key, part in parts]}
        else:
            yield {"type": row.type, **own, **({"content": [part for _, part in parts]} if parts else {})}
