"""Reads only the head and the tail of a session: enough for a provisional row in a list of thousands."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

from ctxladder_core.base.reading import reporting_reads
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.storage.files import file_version, lines_of, open_session_file
from ctxladder_core.storage.session import Reader, located

_SMALL = 1 << 16
_HEAD_LINES = 40
_FIRST_TAIL = 1 << 13
_LONGEST_TAIL = 1 << 22


def head_and_tail(path: Path, new_reader: Callable[[], Reader]) -> Conversation | None:
    """The end of a session, under its own id and title; or None if it is as well to read it whole."""
    with reporting_reads(path):
        status = path.stat()
        if status.st_size <= _SMALL:
            return None
        with open_session_file(path, Findings()) as file:
            found = _tail(file, new_reader)
            if found is None:
                return None
            tail, has_moved = found
            reader = new_reader()
            for line, (raw, offset) in enumerate(islice(lines_of(file), _HEAD_LINES), 1):
                reader.feed(raw, 0, line, offset)
                if reader.has_read_a_prompt:
                    break
    head = located(reader.conversation(), path, file_version(status), status.st_mtime)
    return replace(
        located(tail, path, file_version(status), status.st_mtime),
        id=head.id,
        title=tail.title or head.title,
        cwd=tail.cwd if has_moved else head.cwd or tail.cwd,
        git_branch=tail.git_branch or head.git_branch,
        permissions=tail.permissions or head.permissions,
        native={**head.native, **tail.native},
        model=tail.model or head.model,
        lineage=tail.lineage or head.lineage,
        subagent=head.subagent,
    )


def _tail(file: IO[bytes], new_reader: Callable[[], Reader]) -> tuple[Conversation, bool] | None:
    """The shortest tail that holds a usage figure or a compaction, and whether it states the folder."""
    size, length = file.seek(0, 2), _FIRST_TAIL
    while length < size and length <= _LONGEST_TAIL:
        reader = new_reader()
        for line, (raw, offset) in enumerate(islice(lines_of(file, size - length), 1, None), 1):
            reader.feed(raw, 0, line, offset)
        tail = reader.conversation()
        if tail.readings or tail.compactions:
            return tail, reader.has_read_a_move
        length *= 4
    return None
