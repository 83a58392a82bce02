"""What every way of keeping a session has in common."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.entry import PROMPT
from ctxladder_core.conversation.model import Conversation

_TAG = re.compile(r"<command-message>[^<]*|<(ide_\w+)>[^<]*</\1>|</?[a-z]+(?:[-_][a-z]+)+>")
"""Clients wrap commands in tags such as `<command-name>`."""


class OpenSession(ABC):
    """A session that can be read again and again, as it changes."""

    @abstractmethod
    def read(self, progress: Progress = no_progress) -> Conversation:
        """Return the conversation as it is now: the very same value, if nothing has changed."""


class Reader(ABC):
    """Takes a session's records one by one. It can be asked for the conversation at any point, and then fed more."""

    keeps_bodies: ClassVar[bool] = False
    """Its entries hold their text. So it can take a whole document as one record, but no file past a limit."""
    turn_opening: ClassVar[bytes] = b""
    """Bytes that the first line of a turn usually has. They only save time in finding the last turn."""
    landmarks: ClassVar[re.Pattern[bytes] | None] = None
    """Finds the lines that state a title or a setting, and that can be read without those around them."""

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

    @staticmethod
    def bodies(raw: bytes) -> list[str]:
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
