"""Finds and recognises Codex's rollouts."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.agents.codex import home, index
from ctxladder_core.agents.codex.reader import CodexReader
from ctxladder_core.agents.codex.records import RECORD_TYPES
from ctxladder_core.agents.toolkit.file_source import FileSource
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.storage.json_lines import Ancestor
from ctxladder_core.storage.sampling import Sample

if TYPE_CHECKING:
    from ctxladder_core.agents.toolkit.masking import AllowList


class CodexSource(FileSource):
    reader = CodexReader

    def folders(self) -> list[Path]:
        return [home.home() / "sessions"]

    def files(self) -> dict[str, Path]:
        return home.sessions()

    def titles(self) -> dict[str, str]:
        return index.names()

    def ancestors(self, path: Path, findings: Findings) -> list[Ancestor]:
        return home.ancestors(path, findings)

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
