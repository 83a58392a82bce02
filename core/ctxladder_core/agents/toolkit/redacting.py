"""Copies a session's files with the same records, links and sizes, its damage included, and none of its content."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from ctxladder_core.agents.toolkit.masking import Masker
from ctxladder_core.base import limits
from ctxladder_core.base.atomic import new_file
from ctxladder_core.base.compression import zstd
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.storage.decoding import UUID
from ctxladder_core.storage.files import lines_of, open_session_file
from ctxladder_core.storage.json_lines import Ancestor
from ctxladder_core.storage.splices import whole_objects


def redact_files(path: Path, ancestors: Sequence[Ancestor], out: Path, masker: Masker, is_document: bool) -> list[Path]:
    """Write the copy of `path` to `out`, and those of its ancestors beside it."""
    written = [out]
    for ancestor in ancestors:
        name = UUID.sub(lambda match: masker.name(match[0]), ancestor.path.name).removesuffix(".zst")
        written.append(out.with_name(name))
        with open_session_file(ancestor.path, Findings()) as file:
            _write(written[-1], (raw for raw, _ in ancestor.beginning(lines_of(file))), masker)
    with open_session_file(path, Findings()) as file:
        lines: Iterator[bytes] = (raw for raw, _ in lines_of(file))
        _write(out, [b"".join(lines)] if is_document else lines, masker)
    return written


def _write(path: Path, lines: Iterable[bytes], masker: Masker) -> None:
    with (
        new_file(path) as file,
        zstd.open(file, "wb") if path.suffix == ".zst" else nullcontext(file) as target,
    ):
        for line in lines:
            for part in _masked(line, masker):
                target.write(part)


def _masked(raw: bytes, masker: Masker) -> Iterator[bytes]:
    """A line's copy, in parts. A line may have many megabytes, so no form of it is kept longer than needed."""
    length = len(raw.rstrip(b"\r\n"))
    zeros = raw.count(0)
    yield b"\0" * zeros
    body, length = raw.replace(b"\0", b""), length - zeros
    if not body or body.isspace():
        yield body
        return
    try:
        yield from _record(body, length, masker)
    except RecursionError:
        depth = max(length // 2, limits.NESTING + 1)
        yield b'{"":' + b"[" * depth + b"]" * depth + b"}"
    except ValueError:
        done = 0
        for start, end, _ in whole_objects(body):
            yield b"x" * (start - done)
            yield from _masked(body[start:end], masker)
            done = end
        yield b"x" * (length - done)
    yield body[length:]


def _record(body: bytes, length: int, masker: Masker) -> tuple[bytes, bytes]:
    """The masked record, and the padding that gives it its old length."""
    record = masker.record(json.loads(body.decode("utf-8-sig", "surrogateescape"), strict=False))
    record = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    # Half a character has no UTF-8 form, and its Python escape is also its JSON one.
    record = record.encode(errors="backslashreplace")
    return record, b" " * (length - len(record))
