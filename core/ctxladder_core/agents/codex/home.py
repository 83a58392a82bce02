"""Where Codex keeps its rollouts: `$CODEX_HOME/sessions/YYYY/MM/DD/rollout-<time>-<uuid>.jsonl`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ctxladder_core.records.decoding import UUID

LIVE, ARCHIVED = FOLDERS = "sessions", "archived_sessions"
_ROLLOUT = re.compile(rf"rollout-.*?-(?P<thread>{UUID.pattern})(?:_(?P<revert>{UUID.pattern}))?\.jsonl(?P<zst>\.zst)?")


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def threads(folder: str) -> dict[str, Path]:
    """A revert adds a file to its thread, and the latest one holds the live history."""
    found = sorted(
        rollouts(home() / folder),
        key=lambda pair: (bool(pair[0]["revert"]), pair[1].name[:27], pair[0]["revert"] or "", not pair[0]["zst"]),
    )
    return {name["thread"]: path for name, path in found}


def rollouts(folder: Path, recursive: bool = True) -> Iterator[tuple[re.Match[str], Path]]:
    """Each with the parts of its name."""
    for parent, _, names in os.walk(folder):
        yield from ((match, Path(parent, name)) for name in names if (match := _ROLLOUT.fullmatch(name)))
        if not recursive:
            break
