"""Claude Code: `<config>/projects/<folder>/<uuid>.jsonl`."""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.conversation.entry import Entry
from ctxladder_core.providers.base import Client, NewSession, Record
from ctxladder_core.providers.claude import models, writer
from ctxladder_core.providers.claude.reader import LONG_WINDOW, NAME, ClaudeReader
from ctxladder_core.providers.claude.records import CHAIN_TYPES, SIDE_TYPES
from ctxladder_core.tokens.meter import Meter

if TYPE_CHECKING:
    from ctxladder_core.providers.masking import AllowList

_LONGEST_FOLDER = 200


class Claude(Client):
    name = NAME
    title = "Claude Code"
    model_prefix = "claude"
    reader = ClaudeReader

    def recognises(self, record: Record) -> bool:
        kind = str(record.get("type"))
        if kind in CHAIN_TYPES:
            return "uuid" in record or "message" in record
        return kind in SIDE_TYPES and not {"sessionId", "leafUuid", "messageId"}.isdisjoint(record)

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.providers.claude.allowed import allow_list

        return allow_list(path)

    def meter(self, model: str | None) -> Meter:
        return models.meter(model)

    def window(self, model: str | None, peak: int = 0) -> int:
        return models.window(model, peak)

    def sessions_folder(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute() / "projects"

    def sessions(self) -> dict[str, Path]:
        paths = sorted(self.sessions_folder().glob("*/*.jsonl"))
        return {path.stem: path for path in paths if not path.name.startswith("agent-")}

    def resumable_window(self, model: str | None, window: int | None) -> tuple[str | None, int]:
        usual = self.window(model)
        if model and window and window > usual and not model.endswith(LONG_WINDOW):
            model += LONG_WINDOW
        # With no usage figure in it, a session on a current model starts in the working window, suffix or not.
        return model, min(window or models.FULL_WINDOW, self.window(model))

    def records(self, session: NewSession, history: Iterable[tuple[Entry, str]]) -> Iterator[Record]:
        return writer.records(session, history)

    def destination(self, session: NewSession) -> Path:
        return self.sessions_folder() / project_folder(os.path.realpath(session.cwd)) / f"{session.id}.jsonl"

    def resume_commands(self, session: NewSession, path: Path) -> list[list[str]]:
        if path == self.destination(session):
            return [["claude", "--resume", session.id]]
        if path.suffix == ".jsonl":
            return [["claude", "--resume", str(path)]]
        return [*self.install_commands(session, path), ["claude", "--resume", session.id]]


def project_folder(cwd: str) -> str:
    """The client's name for a project's folder. It can hold no separator, whatever `cwd` is."""
    units = [unit for (unit,) in struct.iter_unpack("<H", cwd.encode("utf-16-le", "surrogatepass"))]
    name = "".join(chr(unit) if unit < 128 and chr(unit).isalnum() else "-" for unit in units)
    if len(name) <= _LONGEST_FOLDER:
        return name
    code = 0
    for unit in units:
        code = (31 * code + unit) % 2**32
    code, digits = min(code, 2**32 - code), ""
    while code:
        code, digit = divmod(code, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_FOLDER]}-{digits or 0}"
