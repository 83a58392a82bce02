"""A session in JSON Lines: streamed from disk, followed as it grows, with its bodies fetched on demand.

For a list of thousands, only its head and its tail are read. The tail holds the whole last turn, so it shows the same
open calls, ending, limit and refusal as the whole file.
"""

import json
import os
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, takewhile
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
from ctxladder_core.records.files import MOST_OPENING_LINES, file_version, lines_of, open_session_file
from ctxladder_core.records.session import OpenSession, RecentRecords, RecordReader, located, refuse_empty, title_of

_LINES_PER_REPORT = 2048
_SEAM_BYTES = 4096
_TORN = "The last line is cut off; skipped."

_SMALL = 1 << 16
_FIRST_TAIL = 1 << 13
_CHUNK = 1 << 15
_LANDMARK_REACH = 1 << 16
"""How far before the tail a title or a setting is looked for. Agents repeat them near the end, for their own lists."""
_HEAD = 1 << 13
_USAGE = re.compile(rb'"output(?:_tokens)?": ?[1-9]')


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
    """The open files of a session. Except on Windows they stay open, so that one that is replaced can be read."""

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


class Glance(Struct, frozen=True, array_like=True):
    """What a session may be, by a search of its bytes."""

    folders: tuple[str, ...] | None = None
    """One of these is its folder. None if it may be any."""
    may_be_export: bool = True


def glance_at(path: Path, reader: type[RecordReader]) -> Glance:
    """It looks where `head_and_tail` would, and decodes no record."""
    if path.suffix != ".jsonl" or not reader.stated_folder:
        return Glance()
    with reporting_reads(path), open_session_file(path, Findings(), streamed=False) as file:
        size, head = file.seek(0, 2), b""
        for raw, offset in islice(lines_of(file), MOST_OPENING_LINES):
            head += raw
            if offset > _HEAD and (offset > _SMALL or reader.stated_folder.search(head)):
                break
        for start in _starts(file, size, reader.turn_opening):
            if size - start > limits.LINE_BYTES or not reader.stated_folder.search(head):
                return Glance()
            before = file.read(start - file.seek(max(0, start - _LANDMARK_REACH)))
            if _USAGE.search(tail := file.read()):
                break
    ends = head + before + tail
    try:
        folders = tuple(json.loads(folder) for folder in dict.fromkeys(reader.stated_folder.findall(ends)))
    except ValueError:
        return Glance()
    return Glance(folders, b'"ctxladder"' in ends)


def head_and_tail(
    path: Path, new_reader: Callable[[], RecordReader], origin: Path | None = None
) -> Conversation | None:
    """The end of a session, under its own id and title; or None if it is as well to read it whole.

    `origin` is the file in which its history begins, if that is another.
    """
    with reporting_reads(path):
        status = path.stat()
        if status.st_size <= _SMALL and not origin:
            return None
        with open_session_file(path, Findings(), streamed=False) as file:
            found = _tail(file, new_reader, may_be_whole=bool(origin))
            if found is None:
                return None
            head = beginning = _head(file, new_reader())
        if origin:
            with open_session_file(origin, Findings(), streamed=False) as file:
                beginning = _head(file, new_reader())
    tail, has_moved = found
    summary = replace(
        tail,
        id=head.id,
        title=tail.title or head.title or title_of(beginning),
        cwd=tail.cwd if has_moved else head.cwd or tail.cwd,
        git_branch=tail.git_branch or head.git_branch,
        permissions=tail.permissions or head.permissions,
        native={**head.native, **tail.native},
        model=tail.model or head.model,
        lineage=tail.lineage or head.lineage or beginning.lineage,
        started_at=head.started_at,
        subagent=head.subagent,
    )
    return located(summary, path, file_version(status), status.st_mtime)


def _head(file: IO[bytes], reader: RecordReader) -> Conversation:
    """Up to the first prompt."""
    for line, (raw, offset) in enumerate(islice(lines_of(file), MOST_OPENING_LINES), 1):
        reader.feed(raw, 0, line, offset)
        if reader.has_read_a_prompt:
            break
    return reader.conversation()


def _tail(
    file: IO[bytes], new_reader: Callable[[], RecordReader], may_be_whole: bool
) -> tuple[Conversation, bool] | None:
    """A short tail with a prompt, and with a usage figure or a compaction; and whether it states the folder."""
    size, reader = file.seek(0, 2), new_reader()
    for start in _starts(file, size, reader.turn_opening):
        if not start and not may_be_whole:
            break
        lines = lines_of(file, start and start + 1)
        for line, (raw, offset) in enumerate(chain(_landmarks(file, start, reader.landmarks), lines), 1):
            reader.feed(raw, 0, line, offset)
        tail = reader.conversation()
        if reader.has_read_a_prompt and (tail.readings or tail.compactions):
            return tail, reader.has_read_a_move
        reader = new_reader()
    return None


def _starts(file: IO[bytes], size: int, turn_opening: bytes) -> Iterator[int]:
    """Line ends to read on from, each at least twice as far from the end as the last. The last is 0."""
    start = size if turn_opening else max(0, size - _FIRST_TAIL)
    while start := _last_place(file, b"\n", _last_place(file, turn_opening, start) if turn_opening else start):
        yield start
        start = max(0, 2 * start - size)
    yield 0


def _last_place(file: IO[bytes], wanted: bytes, end: int) -> int:
    """Where `wanted` last begins before `end`; or else 0."""
    while end:
        start = file.seek(max(0, end - _CHUNK))
        if (place := file.read(end - start + len(wanted) - 1).rfind(wanted)) >= 0:
            return start + place
        end = start
    return 0


def _landmarks(file: IO[bytes], end: int, pattern: re.Pattern[bytes] | None) -> list[tuple[bytes, int]]:
    """The lines with a landmark among those that lead up to the line end at `end`."""
    if pattern is None or not end:
        return []
    start = file.seek(max(0, end - _LANDMARK_REACH))
    text = file.read(end + 1 - start)
    firsts = [text.rfind(b"\n", 0, match.start()) + 1 for match in pattern.finditer(text)]
    return [(text[first : text.find(b"\n", first) + 1], start + first) for first in firsts]
