"""What the two ends of a session in JSON Lines say, for a list of thousands.

The tail holds the whole last turn, so it shows the same open calls, ending, limit and refusal as the whole file.
"""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.base import limits
from ctxladder_core.base.files import reporting_reads
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.records.files import MOST_OPENING_LINES, file_version, lines_of, open_session_file
from ctxladder_core.records.session import RecordReader, located, title_of

_SMALL = 1 << 16
_FIRST_TAIL = 1 << 13
_CHUNK = 1 << 15
_LANDMARK_REACH = 1 << 16
"""How far before the tail a title or a setting is looked for. Agents repeat them near the end, for their own lists."""
_HEAD = 1 << 13


class Glance(Struct, frozen=True, array_like=True):
    """What a session may be, by a search of its bytes."""

    folders: tuple[str, ...] | None = None
    """One of these is its folder. None if it may be any."""
    may_be_export: bool = True


def glance_at(path: Path, reader: type[RecordReader]) -> Glance:
    """It looks where `head_and_tail` would begin, and decodes no record."""
    if path.suffix != ".jsonl" or not reader.stated_folder:
        return Glance()
    with reporting_reads(path), open_session_file(path, Findings(), streamed=False) as file:
        size, head = file.seek(0, 2), b""
        for raw, offset in islice(lines_of(file), MOST_OPENING_LINES):
            head += raw
            if offset > _HEAD and (offset > _SMALL or reader.stated_folder.search(head)):
                break
        start = max(0, next(_starts(file, size, reader.turn_opening)) - _LANDMARK_REACH)
        if not reader.stated_folder.search(head) or size - start > limits.LINE_BYTES:
            return Glance()
        ends = head + file.read(size - file.seek(start))
    try:
        folders = tuple(json.loads(folder) for folder in dict.fromkeys(reader.stated_folder.findall(ends)))
    except ValueError:
        return Glance()
    return Glance(folders, b'"ctxladder"' in ends)


def head_and_tail(
    path: Path, new_reader: Callable[[], RecordReader], origin: Path | None = None
) -> Conversation | None:
    """The end of a session, under its own id and title; or None if it is as well to read it whole.

    `origin` is the file in which its history begins, if that is another.
    """
    with reporting_reads(path):
        status = path.stat()
        if status.st_size <= _SMALL and not origin:
            return None
        with open_session_file(path, Findings(), streamed=False) as file:
            found = _tail(file, new_reader, may_be_whole=bool(origin))
            if found is None:
                return None
            head = beginning = _head(file, new_reader())
        if origin:
            with open_session_file(origin, Findings(), streamed=False) as file:
                beginning = _head(file, new_reader())
    tail, has_moved = found
    summary = replace(
        tail,
        id=head.id,
        title=tail.title or head.title or title_of(beginning),
        cwd=tail.cwd if has_moved else head.cwd or tail.cwd,
        git_branch=tail.git_branch or head.git_branch,
        permissions=tail.permissions or head.permissions,
        native={**head.native, **tail.native},
        model=tail.model or head.model,
        lineage=tail.lineage or head.lineage or beginning.lineage,
        subagent=head.subagent,
    )
    return located(summary, path, file_version(status), status.st_mtime)


def _head(file: IO[bytes], reader: RecordReader) -> Conversation:
    """Up to the first prompt."""
    for line, (raw, offset) in enumerate(islice(lines_of(file), MOST_OPENING_LINES), 1):
        reader.feed(raw, 0, line, offset)
        if reader.has_read_a_prompt:
            break
    return reader.conversation()


def _tail(
    file: IO[bytes], new_reader: Callable[[], RecordReader], may_be_whole: bool
) -> tuple[Conversation, bool] | None:
    """A short tail with a prompt, and with a usage figure or a compaction; and whether it states the folder."""
    size, reader = file.seek(0, 2), new_reader()
    for start in _starts(file, size, reader.turn_opening):
        if not start and not may_be_whole:
            break
        lines = lines_of(file, start and start + 1)
        for line, (raw, offset) in enumerate(chain(_landmarks(file, start, reader.landmarks), lines), 1):
            reader.feed(raw, 0, line, offset)
        tail = reader.conversation()
        if reader.has_read_a_prompt and (tail.readings or tail.compactions):
            return tail, reader.has_read_a_move
        reader = new_reader()
    return None


def _starts(file: IO[bytes], size: int, turn_opening: bytes) -> Iterator[int]:
    """Line ends to read on from, each at least twice as far from the end as the last. The last is 0."""
    start = size if turn_opening else max(0, size - _FIRST_TAIL)
    while start := _last_place(file, b"\n", _last_place(file, turn_opening, start) if turn_opening else start):
        yield start
        start = max(0, 2 * start - size)
    yield 0


def _last_place(file: IO[bytes], wanted: bytes, end: int) -> int:
    """Where `wanted` last begins before `end`; or else 0."""
    while end:
        start = file.seek(max(0, end - _CHUNK))
        if (place := file.read(end - start + len(wanted) - 1).rfind(wanted)) >= 0:
            return start + place
        end = start
    return 0


def _landmarks(file: IO[bytes], end: int, pattern: re.Pattern[bytes] | None) -> list[tuple[bytes, int]]:
    """The lines with a landmark among those that lead up to the line end at `end`."""
    if pattern is None or not end:
        return []
    start = file.seek(max(0, end - _LANDMARK_REACH))
    text = file.read(end + 1 - start)
    firsts = [text.rfind(b"\n", 0, match.start()) + 1 for match in pattern.finditer(text)]
    return [(text[first : text.find(b"\n", first) + 1], start + first) for first in firsts]
