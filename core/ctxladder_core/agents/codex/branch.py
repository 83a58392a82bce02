"""Finds the rollouts that a thread's history lies in: `$CODEX_HOME/sessions/YYYY/MM/DD/rollout-<time>-<uuid>.jsonl`.

A fork or a revert may hold none of its earlier history, and point into another rollout. Or a fork holds a copy,
and only names the thread that it came from.
"""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from ctxladder_core.agents.codex.config import home
from ctxladder_core.agents.codex.records import BARE_DECODER, DECODER, HistoryBase
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.machine import Machine, once_per_pass
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.model import Findings
from ctxladder_core.records.decoding import UUID
from ctxladder_core.records.files import first_line_of, lines_of, open_session_file
from ctxladder_core.records.json_lines import Ancestor

INDEX = "session_index.jsonl"
LIVE, ARCHIVED = FOLDERS = "sessions", "archived_sessions"
_ROLLOUT = re.compile(rf"rollout-.*?-(?P<thread>{UUID.pattern})(?:_(?P<revert>{UUID.pattern}))?\.jsonl(?P<zst>\.zst)?")


def threads(machine: Machine, folder: str) -> dict[str, Path]:
    """A revert adds a file to its thread, and the latest one holds the live history."""
    found = sorted(
        rollouts(home(machine) / folder),
        key=lambda pair: (bool(pair[0]["revert"]), pair[1].name[:27], pair[0]["revert"] or "", not pair[0]["zst"]),
    )
    return {name["thread"]: path for name, path in found}


def rollouts(folder: Path, recursive: bool = True) -> Iterator[tuple[re.Match[str], Path]]:
    """Each with the parts of its name."""
    for parent, _, names in os.walk(folder):
        yield from ((match, Path(parent, name)) for name in names if (match := _ROLLOUT.fullmatch(name)))
        if not recursive:
            break


@once_per_pass
def titles(machine: Machine) -> dict[str, str]:
    """By thread id. They are in an index, and not in the rollouts. One that cannot be read has none."""
    try:
        with open_session_file(home(machine) / INDEX, Findings()) as file:
            rows = (BARE_DECODER.decode(raw) for raw, _ in lines_of(file))
            return {row.id: row.thread_name for row in rows if row and row.id and row.thread_name}
    except (OSError, InputError):
        return {}


class _Origin(msgspec.Struct):
    forked_from_id: str | None = None


class _Header(msgspec.Struct):
    payload: _Origin


class Forks:
    """Remembers where it found each rollout, so that a list of chained forks walks no folder or chain twice."""

    def __init__(self, machine: Machine) -> None:
        self._home = home(machine)
        self._folders: dict[Path, dict[str, Path]] = {}
        self._origins: dict[Path, Path] = {}

    def ancestors(self, path: Path, findings: Findings) -> list[Ancestor]:
        """Oldest first."""
        return [Ancestor(parent, _within(base)) for parent, base in self._parents(path, findings)][::-1]

    def origin(self, path: Path) -> Path | None:
        """The oldest ancestor."""
        walked = []
        for parent, _ in self._parents(path, Findings()):
            walked.append(parent)
            if (known := self._origins.get(parent)) and known.is_file():
                walked.append(known)
                break
        if not walked:
            return None
        self._origins |= dict.fromkeys(walked, walked[-1])
        return walked[-1]

    def forked_from(self, path: Path) -> tuple[str, ...]:
        """The ids of the threads that it descends from, the nearest first, as far as their rollouts are found."""
        ids: list[str] = []
        rollout: Path | None = path
        while rollout and (parent := _forked_from_id(rollout)) and parent not in ids:
            ids.append(parent)
            rollout = self._find(parent, rollout)
        return tuple(ids)

    def _parents(self, path: Path, findings: Findings) -> Iterator[tuple[Path, HistoryBase]]:
        header, seen = first_line_of(path), set()
        while (record := DECODER.decode(header)) and record.payload and (base := record.payload.history_base):
            seen.add(path.resolve())
            parent = self._find(base.thread_id, path)
            if parent is None or parent.resolve() in seen or not (header := first_line_of(parent)):
                gone = f"rollout {clip(base.thread_id, 40)}, which is gone or unreadable"
                findings.add("MISSING_PARENT", 1, f"The history begins in {gone}; read the rest.")
                return
            path = parent
            yield parent, base

    def _find(self, rollout_id: str, child: Path) -> Path | None:
        """Look in the store that the child is in, or else beside it; then in this machine's store."""
        if not UUID.fullmatch(rollout_id):
            return None
        child = child.absolute()
        stores = [parent.parent for parent in child.parents if parent.name in FOLDERS][:1]
        trees = [store / name for store in (*stores, self._home) for name in FOLDERS]
        for folder in trees if stores else [child.parent, *trees]:
            known = self._folders.get(folder, {}).get(rollout_id)
            if not (known and known.is_file()):
                found = rollouts(folder, recursive=folder in trees)
                self._folders[folder] = {name["revert"] or name["thread"]: path for name, path in found}
                known = self._folders[folder].get(rollout_id)
            if known and known.is_file():
                return known
        return None


forks_on = once_per_pass(Forks)


def _forked_from_id(path: Path) -> str | None:
    try:
        return msgspec.json.decode(first_line_of(path), type=_Header).payload.forked_from_id
    except (ValueError, RecursionError):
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


def history_base(path: Path) -> HistoryBase | None:
    """Where a rollout says that its history begins, if not in itself."""
    record = DECODER.decode(first_line_of(path))
    return record.payload.history_base if record and record.payload else None
