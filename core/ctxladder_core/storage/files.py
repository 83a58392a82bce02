"""Opens a session's file, compressed or not, and reads it line by line."""

import codecs
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ctxladder_core.base import limits
from ctxladder_core.base.compression import zstd
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import too_large
from ctxladder_core.conversation.findings import Findings

MOST_OPENING_LINES = 2_000
_CHUNK = 1 << 16
_BUFFER = 1 << 16
"""A larger one streams hardly faster, and is filled in vain for each body that is read out of order."""


def open_session_file(path: Path, findings: Findings, first: int | None = None, streamed: bool = True) -> IO[bytes]:
    """Open a session for reading at any offset.

    `first` says that only about so many bytes are wanted. One that is not `streamed` is read only here and there.
    """
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("UNREADABLE", "is a folder" if path.is_dir() else "is not a regular file")
    if path.suffix != ".zst":
        return path.open("rb", buffering=_BUFFER if streamed and first is None else -1)
    # Bodies are read by offset, which a compressed stream cannot serve.
    plain = tempfile.TemporaryFile()  # noqa: SIM115
    most = limits.decompressed_bytes(status.st_size)
    try:
        with zstd.open(path) as compressed:
            while (first is None or plain.tell() < first) and (chunk := compressed.read1(_CHUNK)):
                if plain.write(chunk) and plain.tell() > most:
                    raise too_large("the decompressed content", most)
    except (EOFError, zstd.ZstdError):
        if not plain.tell():
            plain.close()
            raise InputError("UNREADABLE", "is not zstd data, or is cut off before its first block") from None
        findings.add("TRUNCATED_ARCHIVE", None, "The compressed file is cut off or damaged; read the part before.")
    except BaseException:
        plain.close()
        raise
    plain.seek(0)
    return plain


def lines_of(file: IO[bytes], offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each line from `offset` on, with its own offset. A byte-order mark is no part of the first."""
    file.seek(offset)
    if offset == 0:
        offset = file.seek(len(codecs.BOM_UTF8) * (file.read(3) == codecs.BOM_UTF8))
    readline, most = file.readline, limits.LINE_BYTES
    while raw := readline(most + 1):
        size = len(raw)
        if size > most:
            raise too_large("a line", most)
        yield raw, offset
        offset += size


def first_line(file: IO[bytes]) -> bytes:
    lines = zip(range(MOST_OPENING_LINES), lines_of(file), strict=False)
    return next((raw for _, (raw, _) in lines if not raw.isspace()), b"")


def first_line_of(path: Path) -> bytes:
    """Nothing, if the file cannot be read."""
    try:
        with open_session_file(path, Findings(), first=limits.MIB) as file:
            return first_line(file)
    except (OSError, InputError):
        return b""


def file_version(status: os.stat_result) -> tuple[int, int, int]:
    """A value that changes whenever the file does."""
    return status.st_ino, status.st_size, status.st_mtime_ns
