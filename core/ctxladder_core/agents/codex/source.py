"""Finds and recognises Codex's rollouts."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.agents.codex.forks import Forks
from ctxladder_core.agents.codex.home import ARCHIVED, LIVE, home, threads
from ctxladder_core.agents.codex.reader import CodexReader
from ctxladder_core.agents.codex.records import RECORD_TYPES
from ctxladder_core.agents.codex.titles import titles
from ctxladder_core.agents.kit.file_source import FileSource
from ctxladder_core.agents.source import Listing
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.records.files import Sample
from ctxladder_core.records.json_lines import Ancestor

if TYPE_CHECKING:
    from ctxladder_core.agents.kit.redaction import AllowList


_FORKS = Forks()


class _Reader(CodexReader):
    def conversation(self) -> Conversation:
        return replace(super().conversation(), forked_from=partial(_FORKS.forked_from, self.path))


class CodexSource(FileSource):
    reader = _Reader

    def folders(self) -> list[Path]:
        return [home() / LIVE]

    def files(self) -> dict[str, Path]:
        return threads(LIVE)

    def archived(self) -> Iterable[Listing]:
        return self.listings_of(threads(ARCHIVED))

    def titles(self) -> dict[str, str]:
        return titles()

    def ancestors(self, path: Path, findings: Findings) -> list[Ancestor]:
        return _FORKS.ancestors(path, findings)

    def origin(self, location: Path) -> Path | None:
        return _FORKS.origin(location)

    def recognises(self, sample: Sample) -> bool:
        record = sample.record
        if sample.is_document:
            return False
        if "payload" in record:
            return str(record.get("type")) in RECORD_TYPES
        return "record_type" in record or {"id", "timestamp", "instructions"} <= record.keys()

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.agents.codex.redaction import allow_list

        return allow_list(path)
