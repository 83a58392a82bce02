"""Opens input files, and turns every way in which that can fail into one clear line."""

import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import ctxladder_core.limits as limits
from ctxladder_core.conversation.findings import Findings
from ctxladder_core.errors import CtxladderError, InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["naming", "open_session_file", "read_document", "zstd"]

T = TypeVar("T")
_CHUNK = 1 << 16
_BUFFER = 1 << 18


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Report a failure to read as an InputError, and put the file's name in front of any error of ours."""
    try:
        yield
    except FileNotFoundError:
        raise InputError("NOT_FOUND", f"{path}: no such file") from None
    except OSError as error:
        raise InputError("UNREADABLE", f"{path}: cannot be read: {error.strerror or error}") from None
    except CtxladderError as error:
        raise type(error)(error.code, f"{path}: {error.message}", error.path) from None


def read_document(path: Path, parse: Callable[[bytes], T]) -> T:
    """Read a plan, an inventory, a gate request or a capsule with `parse`."""
    with naming(path):
        with path.open("rb") as file:
            data = file.read(limits.PROTOCOL_BYTES + 1)
        if len(data) > limits.PROTOCOL_BYTES:
            raise too_large("the file", limits.PROTOCOL_BYTES)
        return parse(data)


def too_large(what: str, limit: int) -> InputError:
    return InputError("TOO_LARGE", f"{what} is larger than the limit of {limit // limits.MIB:,} MiB", "$")


def open_session_file(path: Path, findings: Findings, first: int | None = None) -> IO[bytes]:
    """Open a session for reading at any offset. `first` says that only about so many bytes are wanted."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError("UNREADABLE", "is a folder" if path.is_dir() else "is not a regular file")
    if path.suffix != ".zst":
        return path.open("rb", buffering=_BUFFER if first is None else -1)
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
