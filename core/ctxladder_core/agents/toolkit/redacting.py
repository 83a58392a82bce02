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


def redact_files(path: Path, ancestors: Sequence[Ancestor], out: Path, masker: Masker, is_document: bool) -> list[Path]:
    """Write the copy of `path` to `out`, and those of its ancestors beside it."""
    written = [out]
    for ancestor in ancestors:
        name = UUID.sub(lambda match: masker.name(match[0]), ancestor.path.name).removesuffix(".zst")
        written.append(out.with_name(name))
        with open_session_file(ancestor.path, Findings()) as file:
            _write(written[-1], (_masked(raw, masker) for raw, _ in ancestor.beginning(lines_of(file))))
    with open_session_file(path, Findings()) as file:
        lines: Iterator[bytes] = (raw for raw, _ in lines_of(file))
        _write(out, (_masked(raw, masker) for raw in ([b"".join(lines)] if is_document else lines)))
    return written


def _write(path: Path, lines: Iterable[bytes]) -> None:
    with (
        new_file(path) as file,
        zstd.open(file, "wb") if path.suffix == ".zst" else nullcontext(file) as target,
    ):
        for line in lines:
            target.write(line)


def _masked(raw: bytes, masker: Masker) -> bytes:
    body = raw.rstrip(b"\r\n")
    ending, zeros = raw[len(body) :], b"\0" * body.count(0)
    body = body.replace(b"\0", b"")
    if not body.strip():
        return zeros + body + ending
    try:
        record = json.loads(body.decode("utf-8-sig", "surrogateescape"), strict=False)
    except RecursionError:
        depth = max(len(body) // 2, limits.NESTING + 1)
        return b'{"":' + b"[" * depth + b"]" * depth + b"}" + ending
    except ValueError:
        return zeros + b"x" * len(body) + ending
    text = json.dumps(masker.record(record), ensure_ascii=False, separators=(",", ":"))
    # Half a character has no UTF-8 form, and its Python escape is also its JSON one.
    return zeros + text.encode(errors="backslashreplace").ljust(len(body)) + ending
