"""Streams a session from disk, follows it as it grows, and fetches bodies on demand. It only ever reads."""

import os
import re
import threading
import weakref
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from ctxladder_core.conversation.entry import PROMPT, Entry, Span
from ctxladder_core.conversation.findings import Finding, Findings
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.errors import InputError, Refusal
from ctxladder_core.files.opening import naming, open_session_file
from ctxladder_core.files.recognition import first_line_of, is_record, lines_of, recognise
from ctxladder_core.progress import Progress, no_progress
from ctxladder_core.providers.base import Reader

_LINES_PER_REPORT = 2048
_SEAM_BYTES = 4096
_TAG = re.compile(r"<command-message>[^<]*|</?[a-z]+(?:[-_][a-z]+)+>")
"""Clients wrap commands in tags such as `<command-name>`."""
_TORN = "The last line is cut off; skipped."


class _Bodies:
    """The open files of a session. They stay open, so that a file that is replaced can still be read."""

    def __init__(self, path: Path, reader: type[Reader]) -> None:
        self.files: list[IO[bytes]] = []
        self.lock = threading.RLock()
        self._path, self._split = path, reader.bodies
        self._span: Span | None = None
        self._texts: list[str] = []
        weakref.finalize(self, _close_all, self.files)

    def fetch(self, entry: Entry) -> str:
        span = entry.span
        with self.lock:
            if span is not self._span:
                file = self.files[span.file]
                file.seek(span.offset)
                self._texts, self._span = self._split(file.read(span.length)), span
            texts = self._texts
        if entry.slot >= len(texts) or hash(texts[entry.slot]) != entry.digest:
            message = f"{self._path}: line {span.line} has changed since it was read; open the session again"
            raise Refusal("SOURCE_CHANGED", message)
        return texts[entry.slot]


def _close_all(files: list[IO[bytes]]) -> None:
    for file in files:
        file.close()


class SessionFile:
    """One session on disk. Each `read` after the first reads only what was added."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reading = threading.Lock()
        self._pass: _Pass | None = None

    def read(self, progress: Progress = no_progress) -> Conversation:
        """Return the conversation as the file has it now: the very same value, if nothing has changed."""
        with self._reading, naming(self.path):
            status = self.path.stat()
            current, self._pass = self._pass, None  # A pass that fails half-way is not to be continued.
            if current is None or not current.can_continue(status):
                current = _Pass(self.path, progress)
            conversation = current.advance(status, progress)
            self._pass = current
            return conversation


def read_session(path: str | os.PathLike[str]) -> Conversation:
    """Read a Claude Code transcript, a Codex rollout or a list of messages. Raises InputError."""
    return SessionFile(Path(path)).read()


def has_changed(conversation: Conversation) -> bool:
    """Whether a conversation's file is no longer as it was read."""
    try:
        return _version(Path(conversation.path).stat()) != conversation.version
    except OSError:
        return True


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class _Pass:
    """One reader, and how far through the file it has come."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self._path = path
        self._found = Findings()
        self._file = open_session_file(path, self._found)
        try:
            provider, self._document = recognise(self._file)
        except BaseException:
            self._file.close()
            raise
        self._reader = provider.reader(path)
        self._bodies = _Bodies(path, provider.reader)
        weakref.finalize(self._bodies, self._file.close)
        self._offset = self._line = 0
        self._mid_line = False
        self._seams = b""
        self._conversation: Conversation | None = None
        self.version = (0, 0, 0)
        for ancestor in provider.ancestors(path, first_line_of, self._found):
            file = open_session_file(ancestor.path, self._found)
            self._bodies.files.append(file)
            for line, (raw, offset) in enumerate(ancestor.beginning(lines_of(file)), 1):
                self._reader.feed(raw, len(self._bodies.files) - 1, line, offset)
                if not line % _LINES_PER_REPORT:
                    progress(0)
        self._bodies.files.append(self._file)

    def can_continue(self, status: os.stat_result) -> bool:
        """Whether the file is unchanged, or has only grown."""
        if _version(status) == self.version:
            return True
        if self._document or self._path.suffix == ".zst":
            return False
        inode, size, _ = self.version
        return status.st_ino == inode and status.st_size > size and self._read_seams() == self._seams

    def advance(self, status: os.stat_result, progress: Progress) -> Conversation:
        if self._conversation is None or _version(status) != self.version:
            torn: tuple[Finding, ...] = ()
            if self._document:
                self._reader.feed(self._document, 0, 1, 0)
            else:
                with self._bodies.lock:
                    torn = self._feed(progress)
                    self._seams = self._read_seams()
            self.version = _version(status)
            self._conversation = self._finish(self._reader.conversation(), status, torn)
        return self._conversation

    def _feed(self, progress: Progress) -> tuple[Finding, ...]:
        feed, number = self._reader.feed, len(self._bodies.files) - 1
        size = max(self._file.seek(0, os.SEEK_END), 1)
        line, end, torn = self._line - self._mid_line, self._offset, False
        for raw, offset in lines_of(self._file, self._offset):
            whole = raw[-1] == 10
            # The client may be writing this line now, so it stays unread until it is complete.
            if not whole and not is_record(raw):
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
        if not conversation.entries and not conversation.compactions:
            raise InputError("NO_CONVERSATION", "the file holds no conversation")
        findings = self._found.all() + conversation.findings + torn
        return replace(located(conversation, self._path, status), findings=findings, fetch=self._bodies.fetch)


def located(conversation: Conversation, path: Path, status: os.stat_result) -> Conversation:
    """Add what only the file knows, and a title and a time where the records have none."""
    prompts = (entry.subject for entry in conversation.entries if entry.kind is PROMPT)
    return replace(
        conversation,
        path=str(path.absolute()),
        version=_version(status),
        title=conversation.title or " ".join(_TAG.sub(" ", next(prompts, "")).split()),
        last_active=conversation.last_active or datetime.fromtimestamp(max(0, status.st_mtime), UTC),
    )
