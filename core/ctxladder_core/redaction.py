"""Copies a session with the same records, links and sizes, its damage included, and none of its content."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import ctxladder_core.limits as limits
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.files.atomic import new_file, refuse_existing
from ctxladder_core.files.opening import naming, open_session_file, zstd
from ctxladder_core.files.recognition import first_line_of, lines_of, recognise
from ctxladder_core.providers.lines import UUID
from ctxladder_core.providers.masking import Masker


def redact_session(source: str | os.PathLike[str], out: str | os.PathLike[str]) -> list[Path]:
    """Write the copy to `out`. Return it, and then the copies beside it of any files that a fork builds on."""
    path, written = Path(source), [Path(out).absolute()]
    refuse_existing(written[0])
    with naming(path), open_session_file(path, Findings()) as file:
        provider, is_document = recognise(file)
        masker = Masker(provider.allow_list(path))
        for ancestor in provider.ancestors(path, first_line_of, Findings()):
            name = UUID.sub(lambda match: masker.name(match[0]), ancestor.path.name).removesuffix(".zst")
            written.append(written[0].with_name(name))
            with open_session_file(ancestor.path, Findings()) as earlier:
                used = ancestor.beginning(lines_of(earlier))
                _write(written[-1], (_masked(raw, masker) for raw, _ in used))
        lines: Iterator[bytes] = (raw for raw, _ in lines_of(file))
        _write(written[0], (_masked(raw, masker) for raw in ([b"".join(lines)] if is_document else lines)))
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
