"""`session_index.jsonl`, where Codex keeps the titles of its threads."""

import json
import os

from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.codex.records import BARE_DECODER
from ctxladder_core.agents.sink import NewSession
from ctxladder_core.base.instants import stamp

_INDEX = "session_index.jsonl"


def names() -> dict[str, str]:
    path = home() / _INDEX
    try:
        lines = path.read_bytes().splitlines() if path.is_file() else []
    except OSError:
        return {}
    rows = (BARE_DECODER.decode(line) for line in lines)
    return {row.id: row.thread_name for row in rows if row and row.id and row.thread_name}


def add_name(session: NewSession) -> None:
    row = {"id": session.id, "thread_name": session.lineage.title, "updated_at": stamp(session.created_at)}
    # One write to a file opened for appending does not mix with the client's own.
    with open(home() / _INDEX, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as index:
        index.seek(max(index.seek(0, os.SEEK_END) - 1, 0))
        line_end = b"" if index.read(1) in (b"", b"\n") else b"\n"
        index.write(line_end + json.dumps(row).encode() + b"\n")
