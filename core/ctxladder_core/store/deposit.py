"""One export's folder while it is written, and what is done with one whose export was cut short.

The folder is a draft until `commit`. From its first moment until the session has its name, it holds a note of
where the session goes. So whoever takes the lock next can finish or undo the work of a process that was killed.

The store has one lock, which the system releases when its holder dies.
"""

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import (
    create_private,
    drafts_of,
    make_folders,
    rename_folder,
    reporting_writes,
    sync_folder,
    zstd,
)
from ctxladder_core.store.folder import TEXT

DRAFT = ".draft-"
_PENDING = "pending"
_BUFFER = 1 << 18
_QUICK: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.window_log: 17}
"""A window that fits in the processor's cache. Compression is the largest single cost of a large export."""


class Deposit:
    """Its maker holds the store's lock."""

    def __init__(self, store: Path, session_id: str, session: Path | None) -> None:
        self._store, self._session = store, session
        self._draft, self._final = store / f"{DRAFT}{session_id}", store / session_id
        self._written: list[Path] = []

    def begin(self) -> None:
        with reporting_writes(self._store):
            make_folders(self._draft)
        if self._session:
            self.add(_PENDING, os.fsencode(self._session))

    def put(self, pieces: Iterable[str]) -> tuple[str, list[int]]:
        """Store one text. Return its SHA-256, and the size of each piece in bytes."""
        digest, compressor = hashlib.sha256(), zstd.ZstdCompressor(options=_QUICK)
        part, sizes = self._draft / "part", list[int]()
        with reporting_writes(self._store):
            with create_private(part) as file:
                for chunk in _chunks(pieces, sizes):
                    digest.update(chunk)
                    file.write(compressor.compress(chunk))
                file.write(compressor.flush())
            path = self._draft / f"{digest.hexdigest()}{TEXT}"
            with suppress(OSError, KeyError):  # Sharing saves space, and nothing depends on it.
                if filecmp.cmp(self._elsewhere[path.name], part, shallow=False):
                    path.hardlink_to(self._elsewhere[path.name])
            if path.exists() and filecmp.cmp(path, part, shallow=False):
                part.unlink()
            else:
                self._written.append(part.replace(path))
        return digest.hexdigest(), sizes

    def add(self, name: str, data: bytes) -> None:
        """Write a file that is no text."""
        with reporting_writes(self._store), create_private(self._draft / name) as file:
            file.write(data)
        self._written.append(self._draft / name)

    def hold(self, files: Iterable[Path]) -> None:
        """Hold on to files of earlier exports."""
        with reporting_writes(self._store):
            for source in files:
                if not (path := self._draft / source.name).exists():
                    try:
                        path.hardlink_to(source)
                    except OSError:
                        self._written.append(Path(shutil.copy(source, path)))

    def commit(self) -> None:
        """Make the folder durable and visible."""
        with reporting_writes(self._store):
            for path in self._written:
                with path.open("ab") as file:
                    os.fsync(file.fileno())
            sync_folder(self._draft)
            rename_folder(self._draft, self._final)
            sync_folder(self._store)

    def withdraw(self) -> None:
        with suppress(OSError):
            if self._final.exists():
                discard(self._final)

    @cached_property
    def _elsewhere(self) -> dict[str, Path]:
        """The texts that other exports hold, by file name."""
        return {path.name: path for path in self._store.glob(f"[!.]*/*{TEXT}")}


def discard(folder: Path) -> None:
    """Delete an export's folder. One rename takes it out of the store, and `settle` finishes what is left."""
    _remove_draft(rename_folder(folder, folder.with_name(f"{DRAFT}{folder.name}")))


def settle(store: Path) -> None:
    """Clear up after every export or deletion that is over. Under the lock, none is running."""
    for draft in list(store.glob(f"{DRAFT}*")):
        _remove_draft(draft)
    for note in list(store.glob(f"[!.]*/{_PENDING}")):
        session = _session_of(note)
        # A session that is merely missing may have been moved. Only its draft shows that it never had its name.
        if not os.path.lexists(session) and any(draft.stat().st_nlink == 1 for draft in drafts_of(session)):
            discard(note.parent)
        else:
            _remove_note(note)


def _remove_draft(folder: Path) -> None:
    if (folder / _PENDING).exists():
        _remove_note(folder / _PENDING)
    shutil.rmtree(folder)


def _remove_note(note: Path) -> None:
    for draft in drafts_of(_session_of(note)):
        draft.unlink(missing_ok=True)
    note.unlink()


def _session_of(note: Path) -> Path:
    return Path(os.fsdecode(note.read_bytes()))


def _chunks(pieces: Iterable[str], sizes: list[int]) -> Iterator[bytearray]:
    """UTF-8 in chunks large enough for hashing and compression to run at full speed."""
    held = bytearray()
    for piece in map(str.encode, pieces):
        sizes.append(len(piece))
        held += piece
        if len(held) >= _BUFFER:
            yield held
            held = bytearray()
    yield held


_PATIENCE_SECONDS = 300


@contextmanager
def locked(store: Path) -> Iterator[None]:
    """Hold the lock, after clearing up what an earlier holder left. A store that does not exist is not created."""
    from filelock import FileLock, Timeout  # It is slow to import, and readers do without it.

    with ExitStack() as stack:
        if store.is_dir():
            with reporting_writes(store):
                lock = FileLock(store.with_name("lock"), _PATIENCE_SECONDS, mode=0o600, is_singleton=True)
                try:
                    stack.enter_context(lock)
                except Timeout:
                    raise InputError("STORE_BUSY", f"{store}: another ctxladder is still using it") from None
                if lock.lock_counter == 1:
                    settle(store)
        yield


@contextmanager
def locked_if_writable(store: Path) -> Iterator[None]:
    """For a reader. A store that cannot be written to cannot be locked, and is read as it is."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(store))
        except InputError as error:
            if error.code != "WRITE_FAILED":
                raise
        yield
