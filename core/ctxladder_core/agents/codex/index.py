"""Gives a new thread its title, in the index where Codex keeps them."""

import json
import os
import re

from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.codex.titles import INDEX
from ctxladder_core.agents.sink import NewSession
from ctxladder_core.base.instants import stamp


def add_name(session: NewSession) -> None:
    row = {"id": session.id, "thread_name": session.lineage.title, "updated_at": stamp(session.created_at)}
    # One write to a file opened for appending does not mix with the client's own.
    with open(home() / INDEX, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as index:
        index.seek(max(index.seek(0, os.SEEK_END) - 1, 0))
        line_end = b"" if index.read(1) in (b"", b"\n") else b"\n"
        index.write(line_end + json.dumps(row).encode() + b"\n")


def erase_names(session_id: str) -> None:
    """Blank a thread's rows where they stand. Writing the file anew could lose a row that the client is adding."""
    if not (path := home() / INDEX).is_file():
        return
    with path.open("r+b") as index:
        for row in re.finditer(rb'(?m)^\{"id": ?%b,.*\}' % re.escape(json.dumps(session_id).encode()), index.read()):
            index.seek(row.start())
            index.write(b" " * len(row[0]))
