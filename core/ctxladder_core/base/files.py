"""Reads and writes files. A write appears whole or not at all, and every failure is one line that names the file."""

import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from msgspec import Struct

from ctxladder_core.base import limits
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.paths import comparable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["zstd"]


T = TypeVar("T")


@contextmanager
def reporting_reads(path: Path) -> Iterator[None]:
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
    with reporting_reads(path):
        with path.open("rb") as file:
            data = file.read(limits.PROTOCOL_BYTES + 1)
        if len(data) > limits.PROTOCOL_BYTES:
            raise too_large("the file", limits.PROTOCOL_BYTES)
        return parse(data)


def decode_text(data: bytes) -> str:
    """A text file as people save it: in UTF-8, or in UTF-16 as some Windows programs do."""
    return data.decode(json.detect_encoding(data), "replace")


def too_large(what: str, limit: int) -> InputError:
    return InputError("TOO_LARGE", f"{what} is larger than the limit of {limit // limits.MIB:,} MiB", "$")


_DRAFT, _PART = ".ctxladder-", ".part"
_ABANDONED_SECONDS = 24 * 3600
_RENAME_TRIES, _RENAME_PAUSE_SECONDS = 30, 0.1


@contextmanager
def reporting_writes(path: Path) -> Iterator[None]:
    """Report a failure to write as one line that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError("WRITE_FAILED", f"{path}: cannot be written: {error.strerror or error}") from None


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError("OUTPUT_EXISTS", f"{path}: already exists, and is left as it is")


def make_folders(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, this makes the parents private too."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def create_private(path: Path) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


class StagedFile(Struct, frozen=True):
    """A file that is being written under a name that matches no agent's."""

    file: IO[bytes]
    draft: Path
    path: Path
    overwrite: bool

    def commit(self) -> None:
        """Make it durable, and give it its name."""
        self.file.flush()
        os.fsync(self.file.fileno())
        self.file.close()
        _publish(self.draft, self.path, self.overwrite)
        sync_folder(self.path.parent)

    def has_its_name(self) -> bool:
        """It may, even if `commit` was interrupted."""
        return not self.draft.exists() or (self.path.exists() and self.path.samefile(self.draft))


@contextmanager
def staged_file(path: Path, overwrite: bool = False) -> Iterator[StagedFile]:
    """Unless the block commits the file, nothing is left of it."""
    if not overwrite:
        refuse_existing(path)
    with reporting_writes(path):
        _remove_abandoned(path.parent)
        draft = path.with_name(f"{_draft_prefix(path)}{os.urandom(6).hex()}{_PART}")
        try:
            with create_private(draft) as file:
                yield StagedFile(file, draft, path, overwrite)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path, overwrite: bool = False) -> Iterator[IO[bytes]]:
    """Yield a file that becomes `path` when the block ends well."""
    with staged_file(path, overwrite) as staged:
        yield staged.file
        staged.commit()


def drafts_of(path: Path) -> list[Path]:
    """The drafts that were to become `path`, which a killed process leaves."""
    return list(path.parent.glob(f"{_draft_prefix(path)}*{_PART}"))


def _draft_prefix(path: Path) -> str:
    return f"{_DRAFT}{zlib.crc32(os.fsencode(path.name)):08x}-"


def _remove_abandoned(folder: Path) -> None:
    for draft in folder.glob(f"{_DRAFT}*{_PART}"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()


def _publish(draft: Path, path: Path, overwrite: bool) -> None:
    if not overwrite:
        # A link, unlike a rename, fails if another process has just taken the name.
        with suppress(OSError):
            path.hardlink_to(draft)
            return
        refuse_existing(path)  # Or else the file system has no links.
    draft.replace(path)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable, on the systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def rename_folder(folder: Path, to: Path) -> Path:
    """Windows refuses while any program has a file in it open, as a virus scanner does for a moment with a new one."""
    for _ in range(_RENAME_TRIES if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            return folder.rename(to)
        time.sleep(_RENAME_PAUSE_SECONDS)
    return folder.rename(to)


def identity(path: str | Path) -> Path:
    """The same for every spelling of one place, links included. It is for comparing, not for opening or showing."""
    return Path(comparable(os.path.realpath(path)))


def as_listed(folder: Path) -> Path:
    """As its parents spell it. macOS opens other spellings too, but an agent that runs there is told this one."""
    if sys.platform != "darwin" or folder == folder.parent:
        return folder
    parent = as_listed(folder.parent)
    with suppress(OSError):
        alike = [each for each in parent.iterdir() if comparable(each.name) == comparable(folder.name)]
        if len(alike) == 1:
            return alike[0]
    return parent / folder.name


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), None)


def main_checkout(repository: Path) -> Path:
    """That of a worktree, whose `.git` is a file that points into it. Any other repository is its own."""
    with suppress(OSError, ValueError):
        if (link := repository / ".git").is_file():
            own = Path(os.path.normpath(repository / link.read_text().removeprefix("gitdir:").strip()))
            return own.parents[2] if own.parts[-3:-1] == (".git", "worktrees") else repository
    return repository


def is_locked(path: Path) -> bool | None:
    """Whether another process holds a file's lock. None if there is no such file, or the system cannot tell."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
