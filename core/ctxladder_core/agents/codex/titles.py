"""The titles of Codex's threads, which it keeps in `session_index.jsonl` and not in their rollouts."""

from functools import lru_cache
from pathlib import Path

from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.codex.records import BARE_DECODER
from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.model import Findings
from ctxladder_core.records.files import file_version, lines_of, open_session_file

INDEX = "session_index.jsonl"


def titles() -> dict[str, str]:
    """By thread id. An index that cannot be read has none."""
    path = home() / INDEX
    try:
        return _read(path, file_version(path.stat()))
    except (OSError, InputError):
        return {}


@lru_cache(maxsize=1)
def _read(path: Path, version: tuple[int, ...]) -> dict[str, str]:
    with open_session_file(path, Findings()) as file:
        rows = (BARE_DECODER.decode(raw) for raw, _ in lines_of(file))
        return {row.id: row.thread_name for row in rows if row and row.id and row.thread_name}
