"""Opens a session's file, compressed or not; reads it line by line or whole; and samples it, to tell its agent."""

import codecs
import io
import json
import os
import stat
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from msgspec import Struct

from ctxladder_core.base import limits
from ctxladder_core.base.documents import json_fault, packing_of
from ctxladder_core.base.errors import CtxladderError, InputError, Refusal
from ctxladder_core.base.files import too_large, zstd
from ctxladder_core.conversation.model import Findings
from ctxladder_core.records.decoding import ANY_RECORD, JsonObject, whole_objects

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MOST_OPENING_LINES = 2_000
_CHUNK = 1 << 16
_SMALL_BUFFER, _BUFFER = 1 << 12, 1 << 16
"""A larger one streams hardly faster, and is filled in vain for each body that is read out of order."""


class _Unheld(io.RawIOBase):
    """A file that is open only for each read. Windows lets nobody delete or replace one that we hold open."""

    def __init__(self, path: Path) -> None:
        self._path, self._place = path.absolute(), 0
        with path.open("rb", buffering=0) as file:
            self._inode = os.fstat(file.fileno()).st_ino

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            with self._opened() as file:
                offset += file.seek(0, os.SEEK_END)
        self._place = offset + (self._place if whence == os.SEEK_CUR else 0)
        return self._place

    def readinto(self, buffer: "WriteableBuffer") -> int:
        with self._opened() as file:
            file.seek(self._place)
            count = file.readinto(buffer) or 0
        self._place += count
        return count

    def _opened(self) -> io.FileIO:
        with suppress(OSError):
            if os.fstat((file := io.FileIO(self._path)).fileno()).st_ino == self._inode:
                return file
            file.close()
        raise Refusal(
            "SOURCE_CHANGED", f"{self._path.name} has been replaced, locked or deleted; open the session again"
        )


def open_session_file(path: Path, findings: Findings, first: int | None = None, streamed: bool = True) -> IO[bytes]:
    """Open a session for reading at any offset.

    `first` says that only about so many bytes are wanted. One that is not `streamed` is read only here and there.
    """
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("UNREADABLE", "is a folder" if path.is_dir() else "is not a regular file")
    if path.suffix != ".zst":
        buffer = _BUFFER if streamed and first is None else _SMALL_BUFFER
        return io.BufferedReader(_Unheld(path), buffer) if sys.platform == "win32" else path.open("rb", buffer)
    # Bodies are read by offset, which a compressed stream cannot serve.
    plain = tempfile.TemporaryFile()  # noqa: SIM115
    most = limits.decompressed_bytes(status.st_size)
    try:
        with zstd.open(path) as compressed:
            while (first is None or plain.tell() < first) and (chunk := compressed.read1(_CHUNK)):
                if plain.write(chunk) and plain.tell() > most:
                    raise too_large("the decompressed content", most)
    except (EOFError, zstd.ZstdError):
        if not plain.tell():
            plain.close()
            raise InputError("UNREADABLE", "is not zstd data, or is cut off before its first block") from None
        findings.add("TRUNCATED_ARCHIVE", None, "The compressed file is cut off or damaged; read the part before.")
    except BaseException:
        plain.close()
        raise
    plain.seek(0)
    return plain


def lines_of(file: IO[bytes], offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each line from `offset` on, with its own offset. A byte-order mark is no part of the first."""
    file.seek(offset)
    if offset == 0:
        offset = file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
    readline, most = file.readline, limits.LINE_BYTES
    while raw := readline(most + 1):
        size = len(raw)
        if size > most:
            raise too_large("a line", most)
        yield raw, offset
        offset += size


def first_line(file: IO[bytes]) -> bytes:
    lines = zip(range(MOST_OPENING_LINES), lines_of(file), strict=False)
    return next((raw for _, (raw, _) in lines if not raw.isspace()), b"")


def first_line_of(path: Path) -> bytes:
    """Nothing, if the file cannot be read."""
    try:
        with open_session_file(path, Findings(), first=limits.MIB) as file:
            return first_line(file)
    except (OSError, CtxladderError):
        return b""


def file_version(status: os.stat_result) -> tuple[int, int, int]:
    """A value that changes whenever the file does."""
    return status.st_ino, status.st_size, status.st_mtime_ns


_MOST_BYTES = 16 * limits.MIB
_NOT_A_SESSION = "not a session of a known client, nor a list of messages"


class Sample(Struct, frozen=True):
    record: JsonObject
    is_document: bool = False
    """The record is the whole file, and not one of its lines. A list stands under the key `messages`."""


def samples_of(path: Path) -> Generator[Sample, None, None]:
    """Yield samples until the caller knows one. Once there are no more, raise an InputError that says why."""
    with open_session_file(path, Findings()) as file:
        opening = first_line(file).strip()
        if opening.startswith(b"SQLite format 3\0"):  # Its pages hold JSON, which could pass for records.
            raise InputError("UNRECOGNISED", _NOT_A_SESSION)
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
            elif raw.startswith(b'{"') and b'}{"' in raw and not document:  # Two may have run together.
                yield from (Sample(value) for start, _, value in whole_objects(raw) if not start)
            if offset > _MOST_BYTES:
                break
    if document is None:
        raise too_large("a list of messages", limits.DOCUMENT_BYTES)
    if not opening:
        raise InputError("EMPTY", "the file is empty")
    raise InputError("UNRECOGNISED", f"{_NOT_A_SESSION}: {_why_not(document or opening)}")


def _record(raw: bytes) -> JsonObject | None:
    # A record that needs zero bytes taken out of every character is UTF-16, not a damaged line.
    return None if b"\0" in raw[:4] and b'"\0' in raw else ANY_RECORD.decode(raw)


def _second_line(path: Path) -> bytes:
    with open_session_file(path, Findings(), first=limits.MIB) as file:
        return next(islice((raw for raw, _ in lines_of(file) if not raw.isspace()), 1, None), b"")


def _why_not(start: bytes) -> str:
    """`start` is the whole file if that looks like one document, and else its first line."""
    if packing := packing_of(start):
        return packing
    if (encoding := json.detect_encoding(start)) not in ("utf-8", "utf-8-sig"):
        return f"it is saved as {encoding.upper()[:6]}; save it as UTF-8"
    if b"}\r{" in start:
        return "its lines end in CR alone; save it with LF or CRLF"
    try:
        json.loads(start.decode(errors="replace"), strict=False)
    except json.JSONDecodeError as error:
        return f"it is not valid JSON: {json_fault(error)}"
    except (RecursionError, ValueError):
        return "its JSON is nested too deeply, or holds a number that is too long"
    return "it is JSON, but holds no messages; a client's session has one record on each line"


def may_be_document(first_line: bytes) -> bool:
    return first_line.startswith(b"[") or (first_line.startswith(b"{") and not first_line.endswith(b"}"))


def read_whole(path: Path, findings: Findings | None = None) -> bytes | None:
    """The document as one record, with a list under the key `messages`; or None if it is past the limit."""
    with open_session_file(path, findings or Findings()) as file:
        if file.seek(0, 2) > limits.DOCUMENT_BYTES:
            return None
        file.seek(0)
        whole = file.read().removeprefix(codecs.BOM_UTF8)
    return b'{"messages":%b}' % whole if whole.lstrip().startswith(b"[") else whole
