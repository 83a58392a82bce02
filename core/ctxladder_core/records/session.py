"""What every way of keeping a session has in common, and the simplest of them: one JSON document.

Decoded records are remembered, so that one with thousands of bodies is not decoded again for each. Readers go back and
forth between a call and its result, so the last record alone is not enough. But a record with few bodies is cheap to
decode once for each, and keeping those would make memory follow the session's size.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from ctxladder_core.base import limits
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import reporting_reads, too_large
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.entry import PROMPT
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.records.files import file_version, read_whole

_TAG = re.compile(r"<command-message>[^<]*|<(ide_\w+)>[^<]*</\1>|</?[a-z]+(?:[-_][a-z]+)+>")
"""Clients wrap commands in tags such as `<command-name>`."""


class OpenSession(ABC):
    """A session that can be read again and again, as it changes."""

    @abstractmethod
    def read(self, progress: Progress = no_progress) -> Conversation:
        """Return the conversation as it is now: the very same value, if nothing has changed."""


class RecordReader(ABC):
    """Takes a session's records one by one. It can be asked for the conversation at any point, and then fed more."""

    keeps_bodies: ClassVar[bool] = False
    """It holds the texts of its entries, so it takes no file past a limit."""
    turn_opening: ClassVar[bytes] = b""
    """Bytes that the first line of a turn usually has. They only save time in finding the last turn."""
    landmarks: ClassVar[re.Pattern[bytes] | None] = None
    """Finds the lines that state a title or a setting, and that can be read without those around them."""
    stated_folder: ClassVar[re.Pattern[bytes] | None] = None
    """Finds each JSON string that may name the session's folder."""

    @property
    @abstractmethod
    def has_read_a_prompt(self) -> bool: ...

    @property
    def has_read_a_move(self) -> bool:
        """Whether a record has stated the session's folder anew, so that its start no longer counts."""
        return False

    @abstractmethod
    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        """Read one record, which is at `offset` in the session's file number `file`."""

    @abstractmethod
    def conversation(self) -> Conversation:
        """The conversation so far."""

    @classmethod
    def bodies(cls, raw: bytes) -> list[str]:
        """The bodies of one record's entries again, by slot. It is not asked if it keeps them."""
        return []


def located(conversation: Conversation, location: Path, version: tuple[int, ...], modified: float) -> Conversation:
    """Add what only the storage knows, and a title and a time where the records have none."""
    return replace(
        conversation,
        path=str(location.absolute()),
        version=version,
        title=title_of(conversation),
        last_active=conversation.last_active or datetime.fromtimestamp(max(0, modified), UTC),
    )


def title_of(conversation: Conversation) -> str:
    return conversation.title or next((entry.subject for entry in conversation.entries if entry.kind is PROMPT), "")


def without_tags(prompt: str) -> str:
    """A prompt as the person typed it, without what the client wrapped around it."""
    return _TAG.sub(" ", prompt)


def refuse_empty(conversation: Conversation) -> None:
    if not conversation.entries and not conversation.compactions:
        raise InputError("NO_CONVERSATION", "the file holds no conversation")


_FEW_BODIES = 8
_MOST_CHARS = 32_000_000
_LEAST_RECORDS = 4
"""So many stay, however large they are."""


class RecentRecords:
    """The last record that was asked for, and the latest of those with many bodies. It takes no lock."""

    def __init__(self) -> None:
        self._last: tuple[Hashable, list[str]] = None, []
        self._crowded: dict[Hashable, tuple[list[str], int]] = {}
        self._chars = 0

    def bodies(self, place: Hashable, decode: Callable[[], list[str]]) -> list[str]:
        if place in self._crowded:
            self._crowded[place] = self._crowded.pop(place)
            return self._crowded[place][0]
        if place == self._last[0]:
            return self._last[1]
        bodies = decode()
        if len(bodies) <= _FEW_BODIES:
            self._last = place, bodies
            return bodies
        chars = sum(map(len, bodies))
        self._crowded[place] = bodies, chars
        self._chars += chars
        while self._chars > _MOST_CHARS and len(self._crowded) > _LEAST_RECORDS:
            self._chars -= self._crowded.pop(next(iter(self._crowded)))[1]
        return bodies


class DocumentSession(OpenSession):
    """It is read whole, and again whenever its file changes."""

    def __init__(self, path: Path, new_reader: Callable[[], RecordReader]) -> None:
        """The reader is fed the document as its only record."""
        self._path, self._new_reader = path, new_reader
        self._conversation: Conversation | None = None

    def read(self, progress: Progress = no_progress) -> Conversation:
        with reporting_reads(self._path):
            status = self._path.stat()
            if self._conversation is None or self._conversation.version != file_version(status):
                self._conversation = located(self._parse(), self._path, file_version(status), status.st_mtime)
            return self._conversation

    def _parse(self) -> Conversation:
        reader, found = self._new_reader(), Findings()
        document = read_whole(self._path, found)
        if document is None:
            raise too_large("the document", limits.DOCUMENT_BYTES)
        reader.feed(document, 0, 1, 0)
        conversation = reader.conversation()
        refuse_empty(conversation)
        if not reader.keeps_bodies:
            bodies = reader.bodies(document)
            conversation = replace(conversation, fetch=lambda entry: bodies[entry.slot])
        return replace(conversation, findings=found.all() + conversation.findings)
