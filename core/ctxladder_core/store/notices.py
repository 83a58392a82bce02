"""Reads the wording of our own notices and headings, where no manifest or index is there to say."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ctxladder_core.base.errors import InputError
from ctxladder_core.conversation.entry import Kind
from ctxladder_core.store.folder import checked_lines

_NOTICE = re.compile(r"\[ctxladder [^\n\]]{0,200}ctxladder recall ([0-9a-f]{12})\b")
_HEADING = re.compile(rf"===== ({'|'.join(Kind)})(?: [^\n]{{1,80}})? =====\n")


def references_in(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(reference for text in texts for reference in _NOTICE.findall(text)))


def is_heading(line: bytes) -> bool:
    return line.startswith(b"===== ") and _HEADING.fullmatch(line.decode()) is not None


def transcript_of(lines: Iterable[bytes]) -> Iterator[tuple[Kind | None, int, str]]:
    """The kind, the first line and the body of each entry in a text. One that is alone has no heading, so no kind."""
    kind, first, body = None, 1, list[str]()
    for number, line in enumerate(map(bytes.decode, lines), 1):
        if (kind or number == 1) and (heading := _HEADING.fullmatch(line)):
            if kind:
                yield kind, first, "".join(body)[:-1]
            kind, first, body = Kind(heading[1]), number + 1, []
        else:
            body.append(line)
    yield kind, first, "".join(body)[: -1 if kind else None]


def reachable(references: Iterable[str], find: Callable[[str], Path]) -> tuple[list[Path], int]:
    """The texts behind `references` and behind the notices in those, and how many references are dead."""
    waiting = list(references)
    seen, texts = set(waiting), list[Path]()
    for reference in waiting:
        try:
            path = find(reference)
            inner = references_in(map(bytes.decode, checked_lines(path)))
        except InputError:
            continue
        texts.append(path)
        waiting += (each for each in inner if each not in seen)
        seen.update(inner)
    return texts, len(seen) - len(texts)
