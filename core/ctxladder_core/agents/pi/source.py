"""Finds and recognises Pi's sessions."""

from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.agents.kit.file_source import FileSource
from ctxladder_core.agents.pi.home import chosen_folder, home
from ctxladder_core.agents.pi.reader import PiReader
from ctxladder_core.agents.pi.records import RECORD_TYPES
from ctxladder_core.records.files import Sample

if TYPE_CHECKING:
    from ctxladder_core.agents.kit.redaction import AllowList


class PiSource(FileSource):
    reader = PiReader

    def folders(self) -> list[Path]:
        return [home() / "sessions", *filter(None, [chosen_folder()])]

    def files(self) -> dict[str, Path]:
        usual, *chosen = self.folders()
        paths = [*usual.glob("*/*_*.jsonl"), *(path for folder in chosen for path in folder.glob("*_*.jsonl"))]
        return {path.stem.partition("_")[2]: path for path in sorted(paths)}

    def recognises(self, sample: Sample) -> bool:
        record, kind = sample.record, str(sample.record.get("type"))
        if sample.is_document:
            return False
        if kind == "session":
            return "id" in record and "cwd" in record
        return kind in RECORD_TYPES and "parentId" in record

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.agents.pi.redaction import ALLOW_LIST

        return ALLOW_LIST
