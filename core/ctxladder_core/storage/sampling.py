"""The first records of a file, by which its agent is told."""

from collections.abc import Generator
from itertools import islice
from pathlib import Path

from msgspec import Struct

from ctxladder_core.base import limits
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import too_large
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.storage.decoding import ANY_RECORD, Record
from ctxladder_core.storage.document import may_be_document, read_whole
from ctxladder_core.storage.files import MOST_OPENING_LINES, first_line, lines_of, open_session_file

_MOST_BYTES = 16 * limits.MIB
_NOT_A_SESSION = "not a session of a known client, nor a list of messages"


class Sample(Struct, frozen=True):
    record: Record
    is_document: bool = False
    """The record is the whole file, and not one of its lines. A list stands under the key `messages`."""


def samples_of(path: Path) -> Generator[Sample, None, None]:
    """Yield samples until the caller knows one. Once there are no more, raise an InputError that says why."""
    with open_session_file(path, Findings()) as file:
        opening = first_line(file).strip()
        # Lines of a pretty-printed document may be records by themselves, so the document goes first.
        document = read_whole(path) if may_be_document(opening) else b""
        if document:
            if record := _record(document):
                yield Sample(record, is_document=True)
            # An indented second line shows a document. Otherwise the first line may be a torn record.
            if opening in (b"[", b"{") and not _second_line(path).startswith(b'{"'):
                raise InputError("UNRECOGNISED", f"{_NOT_A_SESSION}: {_why_not(document)}")
        for raw, offset in islice(lines_of(file), MOST_OPENING_LINES):
            if record := _record(raw):
                yield Sample(record)
            if offset > _MOST_BYTES:
                break
    if document is None:
        raise too_large("a list of messages", limits.DOCUMENT_BYTES)
    if not opening:
        raise InputError("EMPTY", "the file is empty")
    raise InputError("UNRECOGNISED", f"{_NOT_A_SESSION}: expected UTF-8, with one JSON record before each LF or CRLF")


def _record(raw: bytes) -> Record | None:
    # A record that needs zero bytes taken out of every character is UTF-16, not a damaged line.
    return None if b"\0" in raw[:4] and b'"\0' in raw else ANY_RECORD.decode(raw)


def _second_line(path: Path) -> bytes:
    with open_session_file(path, Findings(), first=limits.MIB) as file:
        return next(islice((raw for raw, _ in lines_of(file) if not raw.isspace()), 1, None), b"")


def _why_not(document: bytes) -> str:
    if ANY_RECORD.decode(document) is None:
        return "it is not one valid JSON document, and a client's session has one record on each line"
    return "this JSON document holds no messages, and a client's session has one record on each line"
