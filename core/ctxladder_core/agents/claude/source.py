"""Finds and recognises Claude Code's transcripts."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.agents.claude.home import projects
from ctxladder_core.agents.claude.reader import ClaudeReader
from ctxladder_core.agents.claude.records import CHAIN_TYPES, SIDE_TYPES
from ctxladder_core.agents.kit.file_source import FileSource
from ctxladder_core.records.files import Sample

if TYPE_CHECKING:
    from ctxladder_core.agents.kit.redaction import AllowList


class ClaudeSource(FileSource):
    reader = ClaudeReader

    def folders(self) -> list[Path]:
        return [projects()]

    def files(self) -> dict[str, Path]:
        paths = sorted(projects().glob("*/*.jsonl"))
        return {path.stem: path for path in paths if not path.name.startswith("agent-")}

    def recognises(self, sample: Sample) -> bool:
        record, kind = sample.record, str(sample.record.get("type"))
        if sample.is_document:
            return False
        if kind in CHAIN_TYPES:
            return "uuid" in record or "message" in record
        return kind in SIDE_TYPES and not {"sessionId", "leafUuid", "messageId"}.isdisjoint(record)

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.agents.claude.redaction import allow_list

        return allow_list(path)
