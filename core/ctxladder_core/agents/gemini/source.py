"""Finds and recognises Gemini CLI's sessions."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.agents.gemini.home import projects
from ctxladder_core.agents.gemini.reader import DocumentReader, GeminiReader
from ctxladder_core.agents.kit.file_source import FileSource
from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.records.files import Sample, open_session_file
from ctxladder_core.records.session import DocumentSession, OpenSession

if TYPE_CHECKING:
    from ctxladder_core.agents.kit.redaction import AllowList

_OPENING_BYTES = 512
_SESSION_ID = re.compile(rb'"sessionId": ?"([\w-]+)"')


class GeminiSource(FileSource):
    reader = GeminiReader

    def folders(self) -> list[Path]:
        return [projects()]

    def files(self) -> dict[str, Path]:
        """The client copies a document to its project's new folder, and on resume to a log. That one counts."""
        paths = [path for path in projects().glob("*/chats/session-*") if path.suffix in (".json", ".jsonl")]
        paths.sort(key=lambda path: (path.suffix, len(path.parents[1].name) != 64, path))
        return {_session_id(path): path for path in paths}

    def recognises(self, sample: Sample) -> bool:
        record = sample.record
        if "sessionId" in record and "projectHash" in record:
            return True
        is_reply = record.get("type") == "gemini" and "id" in record
        return not sample.is_document and (is_reply or record.keys() in ({"$set"}, {"$patch"}, {"$rewindTo"}))

    def open(self, location: Path, toolbox: Toolbox, sample: Sample | None) -> OpenSession:
        if sample and sample.is_document:
            return DocumentSession(location, partial(DocumentReader, location, toolbox))
        return super().open(location, toolbox, sample)

    def summarise(self, location: Path, toolbox: Toolbox) -> Conversation | None:
        return None if location.suffix == ".json" else super().summarise(location, toolbox)

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.agents.gemini.redaction import ALLOW_LIST

        return ALLOW_LIST


def _session_id(path: Path) -> str:
    """A file's name has only the start of it."""
    with suppress(OSError, InputError), open_session_file(path, Findings(), first=_OPENING_BYTES) as file:
        if match := _SESSION_ID.search(file.read(_OPENING_BYTES)):
            return match[1].decode()
    return path.stem
