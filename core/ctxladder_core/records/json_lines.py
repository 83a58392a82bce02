"""A session in JSON Lines: streamed from disk, followed as it grows, with its bodies fetched on demand."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base import limits
from ctxladder_core.base.errors import Refusal
from ctxladder_core.base.files import reporting_reads, too_large
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.entry import Entry, Span, digest
from ctxladder_core.conversation.model import Conversation, Finding, Findings
from ctxladder_core.records.decoding import ANY_RECORD
from ctxladder_core.records.files import file_version, lines_of, open_session_file
from ctxladder_core.records.session import OpenSession, RecentRecords, RecordReader, located, refuse_empty

_LINES_PER_REPORT = 2048
_SEAM_BYTES = 4096
_TORN = "The last line is cut off; skipped."


class LineSpan(Span, frozen=True, gc=False):
    """Where a line lies: in which of the session's files, and at which bytes."""

    file: int
    offset: int
    length: int


class Ancestor(Struct, frozen=True):
    """A file whose first lines are the beginning of another's history."""

    path: Path
    includes: Callable[[bytes, int], bool]
    """Whether a line, at an offset, still belongs to that beginning."""

    def beginning(self, lines: Iterable[tuple[bytes, int]]) -> Iterator[tuple[bytes, int]]:
        return takewhile(lambda line: self.includes(*line), lines)


Ancestors = Callable[[Path, Findings], list[Ancestor]]
"""Finds the files to read before a session's own, oldest first."""


class _Bodies:
    """The open files of a session. They stay open, so that a file that is replaced can still be read."""

    def __init__(self, path: Path, split: Callable[[bytes], list[str]]) -> None:
        self.files: list[IO[bytes]] = []
        self.lock = threading.RLock()
        self._path, self._split = path, split
        self._recent = RecentRecords()
        weakref.finalize(self, _close_all, self.files)

    def fetch(self, entry: Entry) -> str:
        span = entry.span
        assert isinstance(span, LineSpan)
        with self.lock:
            texts = self._recent.bodies(span, lambda: self._decode(span))
        if entry.slot >= len(texts) or digest(texts[entry.slot]) != entry.digest:
            message = f"{self._path}: line {span.line} has changed since it was read; open the session again"
            raise Refusal("SOURCE_CHANGED", message)
        return texts[entry.slot]

    def _decode(self, span: LineSpan) -> list[str]:
        file = self.files[span.file]
        file.seek(span.offset)
        return self._split(file.read(span.length))


def _close_all(files: list[IO[bytes]]) -> None:
    for file in files:
        file.close()


class JsonLinesSession(OpenSession):
    """Each `read` after the first reads only what was added."""

    def __init__(self, path: Path, new_reader: Callable[[], RecordReader], ancestors: Ancestors) -> None:
        self._path, self._new_reader, self._ancestors = path, new_reader, ancestors
        self._reading = threading.Lock()
        self._pass: _Pass | None = None

    def read(self, progress: Progress = no_progress) -> Conversation:
        with self._reading, reporting_reads(self._path):
            status = self._path.stat()
            current, self._pass = self._pass, None  # A pass that fails half-way is not to be continued.
            if current is None or not current.can_continue(status):
                current = _Pass(self._path, self._new_reader(), self._ancestors, progress)
            conversation = current.advance(status, progress)
            self._pass = current
            return conversation


class _Pass:
    """One reader, and how far through the file it has come."""

    def __init__(self, path: Path, reader: RecordReader, ancestors: Ancestors, progress: Progress) -> None:
        self._path = path
        self._found = Findings()
        self._file = open_session_file(path, self._found)
        self._reader = reader
        self._bodies = _Bodies(path, reader.bodies)
        weakref.finalize(self._bodies, self._file.close)
        self._offset = self._line = 0
        self._mid_line = False
        self._seams = b""
        self._conversation: Conversation | None = None
        self.version = (0, 0, 0)
        for ancestor in ancestors(path, self._found):
            file = open_session_file(ancestor.path, self._found)
            self._bodies.files.append(file)
            for line, (raw, offset) in enumerate(ancestor.beginning(lines_of(file)), 1):
                self._reader.feed(raw, len(self._bodies.files) - 1, line, offset)
                if not line % _LINES_PER_REPORT:
                    progress(0)
        self._bodies.files.append(self._file)

    def can_continue(self, status: os.stat_result) -> bool:
        """Whether the file is unchanged, or has only grown."""
        if file_version(status) == self.version:
            return True
        if self._path.suffix == ".zst":
            return False
        inode, size, _ = self.version
        return status.st_ino == inode and status.st_size > size and self._read_seams() == self._seams

    def advance(self, status: os.stat_result, progress: Progress) -> Conversation:
        if self._conversation is None or file_version(status) != self.version:
            with self._bodies.lock:
                torn = self._feed(progress)
                self._seams = self._read_seams()
            self.version = file_version(status)
            self._conversation = self._finish(self._reader.conversation(), status, torn)
        return self._conversation

    def _feed(self, progress: Progress) -> tuple[Finding, ...]:
        feed, number = self._reader.feed, len(self._bodies.files) - 1
        size = max(self._file.seek(0, os.SEEK_END), 1)
        if self._reader.keeps_bodies and size > limits.DOCUMENT_BYTES:
            raise too_large("a list of messages", limits.DOCUMENT_BYTES)
        line, end, torn = self._line - self._mid_line, self._offset, False
        for raw, offset in lines_of(self._file, self._offset):
            whole = raw[-1] == 10
            # The client may be writing this line now, so it stays unread until it is complete.
            if not whole and ANY_RECORD.decode(raw) is None:
                torn = not raw.isspace()
                break
            line += 1
            feed(raw, number, line, offset)
            end = offset + len(raw)
            self._line, self._mid_line = line, not whole
            if not line % _LINES_PER_REPORT:
                progress(min(1, offset / size))
        self._offset = end
        return (Finding("TORN_LINE", line + 1, _TORN),) if torn else ()

    def _read_seams(self) -> bytes:
        """The first and the last bytes that were read. If they differ later, the file was rewritten."""
        with self._bodies.lock:
            self._file.seek(0, os.SEEK_END)  # Discards what is buffered.
            self._file.seek(0)
            head = self._file.read(min(self._offset, _SEAM_BYTES))
            start = self._file.seek(max(0, self._offset - _SEAM_BYTES))
            return head + self._file.read(self._offset - start)

    def _finish(self, conversation: Conversation, status: os.stat_result, torn: tuple[Finding, ...]) -> Conversation:
        refuse_empty(conversation)
        return replace(
            located(conversation, self._path, self.version, status.st_mtime),
            findings=self._found.all() + conversation.findings + torn,
            fetch=self._bodies.fetch,
        )
