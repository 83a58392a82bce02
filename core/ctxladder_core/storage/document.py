"""A session that is one JSON document. It is read whole, and again whenever its file changes."""

import codecs
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ctxladder_core.base import limits
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.reading import reporting_reads, too_large
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.storage.files import file_version, open_session_file
from ctxladder_core.storage.session import OpenSession, Reader, located, refuse_empty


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


class DocumentSession(OpenSession):
    def __init__(self, path: Path, new_reader: Callable[[], Reader]) -> None:
        """The reader has to keep its bodies, and is fed the document as its only record."""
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
        return replace(conversation, findings=found.all() + conversation.findings)
