"""Codex: `$CODEX_HOME/sessions/YYYY/MM/DD/rollout-<time>-<uuid>.jsonl`."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.conversation.entry import Entry
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.providers.base import Ancestor, Client, NewSession, Record
from ctxladder_core.providers.codex import home, writer
from ctxladder_core.providers.codex.reader import NAME, CodexReader
from ctxladder_core.providers.codex.records import RECORD_TYPES
from ctxladder_core.shrink.target import ImageLimits
from ctxladder_core.tokens.meter import Meter

if TYPE_CHECKING:
    from ctxladder_core.providers.masking import AllowList

# The client works in 95% of a model's window.
_USUAL_WINDOW = 258_400
_WINDOWS = dict.fromkeys(("gpt-6.2-sol", "gpt-6.1-sol", "gpt-6.1-terra"), 475_000)
_FORGETS_REASONING = re.compile(r"gpt-(?:4|5(?:\.[0-5])?)(?![.\d])|o\d")


def _by_patches(width: int, height: int) -> int:
    return math.ceil(min(2500, math.ceil(width / 32) * math.ceil(height / 32)) * 1.2)


_METER = Meter("GPT", rate=0.85, call_framing=25, overhead=11_000, result_bytes=48_000, image=_by_patches)


class Codex(Client):
    name = NAME
    title = "Codex"
    model_prefix = "gpt"
    reader = CodexReader
    images = ImageLimits(count=500, chars=20 * 1024 * 1024, edge=16_000, crowded_edge=16_000)
    has_error_flags = False

    def recognises(self, record: Record) -> bool:
        if "payload" in record:
            return str(record.get("type")) in RECORD_TYPES
        return "record_type" in record or {"id", "timestamp", "instructions"} <= record.keys()

    def allow_list(self, path: Path) -> "AllowList":
        from ctxladder_core.providers.codex.allowed import allow_list

        return allow_list(path)

    def meter(self, model: str | None) -> Meter:
        return replace(_METER, keeps_reasoning=not _FORGETS_REASONING.match(model or ""))

    def window(self, model: str | None, peak: int = 0) -> int:
        return max(_WINDOWS.get(model or "", _USUAL_WINDOW), peak)

    def ancestors(self, path: Path, first_line: Callable[[Path], bytes], findings: Findings) -> list[Ancestor]:
        return home.ancestors(path, first_line, findings)

    def sessions_folder(self) -> Path:
        return home.home() / "sessions"

    def sessions(self) -> dict[str, Path]:
        return home.sessions()

    def names(self) -> dict[str, str]:
        return home.names()

    def resumable_window(self, model: str | None, window: int | None) -> tuple[str | None, int]:
        return model, window or self.window(model)

    def records(self, session: NewSession, history: Iterable[tuple[Entry, str]]) -> Iterator[Record]:
        return writer.records(session, history, home.model_provider())

    def destination(self, session: NewSession) -> Path:
        moment = session.created_at.astimezone()
        name = f"rollout-{moment:%Y-%m-%dT%H-%M-%S}-{session.id}.jsonl"
        return self.sessions_folder().joinpath(f"{moment:%Y}", f"{moment:%m}", f"{moment:%d}", name)

    def resume_commands(self, session: NewSession, path: Path) -> list[list[str]]:
        install = [] if path == self.destination(session) else self.install_commands(session, path)
        # The rollout names no model, so the command has to whenever the client's default would not do.
        target = session.target
        needs_model = target.model and (target.model_chosen or target.window > _USUAL_WINDOW)
        return [
            *install,
            ["codex", "resume", session.id, *([f"--model={target.model}"] if needs_model else [])],
        ]

    def announce(self, session: NewSession) -> None:
        home.add_name(session)
