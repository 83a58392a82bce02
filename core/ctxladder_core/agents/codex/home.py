"""The rollouts, `$CODEX_HOME/sessions/YYYY/MM/DD/rollout-<time>-<uuid>.jsonl`, and the ones that they build on."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ctxladder_core.agents.codex.records import DECODER, HistoryBase
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.storage.decoding import UUID
from ctxladder_core.storage.files import first_line_of
from ctxladder_core.storage.json_lines import Ancestor

_ROLLOUT = re.compile(rf"rollout-.*?-(?P<thread>{UUID.pattern})(?:_(?P<revert>{UUID.pattern}))?\.jsonl(?P<zst>\.zst)?")


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def sessions() -> dict[str, Path]:
    """A revert adds a file to its thread, and the latest one holds the live history."""
    found = sorted(
        _rollouts(home() / "sessions"),
        key=lambda pair: (
            bool(pair[0]["revert"]),
            pair[1].name[:27],
            pair[0]["revert"] or "",
            not pair[0]["zst"],
        ),
    )
    return {name["thread"]: path for name, path in found}


def _rollouts(folder: Path) -> Iterator[tuple[re.Match[str], Path]]:
    for parent, _, names in os.walk(folder):
        yield from ((match, Path(parent, name)) for name in names if (match := _ROLLOUT.fullmatch(name)))


def ancestors(path: Path, findings: Findings) -> list[Ancestor]:
    """A fork or a revert holds none of its earlier history: its header points into another file."""
    found: list[Ancestor] = []
    seen = {path.resolve()}
    while (header := DECODER.decode(first_line_of(path))) and header.payload and (base := header.payload.history_base):
        parent = _find(base.thread_id, path, seen)
        if parent is None or not first_line_of(parent):
            gone = f"rollout {clip(base.thread_id, 40)}, which is gone or unreadable"
            message = f"The history begins in {gone}; read the rest."
            findings.add("MISSING_PARENT", 1, message)
            break
        path = parent
        seen.add(path.resolve())
        found.append(Ancestor(path, _within(base)))
    return found[::-1]


def _find(rollout_id: str, child: Path, seen: set[Path]) -> Path | None:
    """Look beside the child, then in the store that it is in, then in this machine's."""
    if not UUID.fullmatch(rollout_id):
        return None
    stores = [parent.parent for parent in child.absolute().parents if parent.name in ("sessions", "archived_sessions")]
    folders = [store / name for store in (*stores[:1], home()) for name in ("sessions", "archived_sessions")]
    beside = ((match, path) for path in child.parent.glob("rollout-*") if (match := _ROLLOUT.fullmatch(path.name)))
    for candidates in (beside, *map(_rollouts, folders)):
        for name, path in candidates:
            if (name["revert"] or name["thread"]) == rollout_id and path.is_file() and path.resolve() not in seen:
                return path
    return None


def _within(base: HistoryBase) -> Callable[[bytes, int], bool]:
    def includes(raw: bytes, offset: int) -> bool:
        # Ordinals come first: unlike offsets, they survive a change of line ends.
        if base.end_ordinal_exclusive is not None:
            record = DECODER.decode(raw)
            if record is None or record.ordinal is not None:
                return record is None or (record.ordinal or 0) < base.end_ordinal_exclusive
        return base.end_byte_offset is None or offset < base.end_byte_offset

    return includes
