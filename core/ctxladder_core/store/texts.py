"""The store of removed content.

    <user data folder>/ctxladder/store/v1/<id of the new session>/<SHA-256 of the text>.zst

An export's folder holds all that its session can recall, including what it inherited from earlier exports.
Equal content is shared between folders by hard links, so the file system counts the references: `forget`
removes one folder, needs no lock, and cannot take anything from another. A folder appears by one rename.
"""

import filecmp
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from ctxladder_core.base.atomic import make_folders, reporting_writes, sync_folder
from ctxladder_core.base.compression import zstd
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import reporting_reads
from ctxladder_core.base.wording import clip

_REFERENCE = re.compile(r"[0-9a-f]{4,64}")
_DRAFT = ".draft-"
_ABANDONED_SECONDS = 24 * 3600
_BUFFER = 1 << 18
_QUICK: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.window_log: 17}
"""A window that fits in the processor's cache. Compression is the largest single cost of a large export."""


@dataclass(frozen=True, slots=True)
class Forgotten:
    session_id: str
    deleted: int
    still_shared: int
    """Texts that another export still holds."""


class Store:
    def __init__(self, root: Path | None = None) -> None:
        """`root` is the store's folder: by default, the one under the user's data folder."""
        self.folder = (root or user_data_path("ctxladder", appauthor=False) / "store") / "v1"

    def recall(self, reference: str) -> str:
        """Return the exact text behind a reference, or behind a unique prefix of one."""
        return b"".join(self.recall_lines(reference)).decode()

    def recall_lines(self, reference: str) -> Iterator[bytes]:
        """The same as lines of UTF-8, without holding it all. The text is checked before any of it is given."""
        path = self.find(reference)
        with reporting_reads(path):
            try:
                with zstd.open(path) as file:
                    intact = hashlib.file_digest(file, "sha256").hexdigest() == path.stem
            except (EOFError, zstd.ZstdError):
                intact = False
            if not intact:
                raise InputError("STORE_DAMAGED", "the stored text does not match its hash")
            with zstd.open(path) as file:
                yield from file

    def find(self, reference: str) -> Path:
        wanted = reference.strip().lower().removeprefix("sha256:")
        if not _REFERENCE.fullmatch(wanted):
            raise InputError(
                "BAD_REF", f"{clip(reference, 80)}: a REF is 4 to 64 hex digits, as a placeholder gives it"
            )
        found = {path.stem: path for folder in self._exports() for path in folder.glob(f"{wanted}*.zst")}
        if not found:
            raise InputError("UNKNOWN_REF", f"{wanted}: not in the store at {self.folder}; it may have been forgotten")
        if len(found) > 1:
            listed = ", ".join(digest[: len(wanted) + 8] for digest in sorted(found)[:4])
            raise InputError("AMBIGUOUS_REF", f"{wanted}: ambiguous, {len(found)} texts start with it: {listed}")
        return found.popitem()[1]

    def forget(self, session_id: str) -> Forgotten:
        """Delete what one export stored, and nothing that another still needs. A unique prefix will do."""
        found = [folder for folder in self._exports() if session_id and folder.name.startswith(session_id)]
        if len(found) != 1:
            code, why = ("AMBIGUOUS", "ambiguous") if found else ("NOT_FOUND", "no export has this id")
            held = [folder.name for folder in found or self._exports()]
            listed = ", ".join(held[:8]) + ", …" * (len(held) > 8) or "nothing"
            raise InputError(code, f"{clip(session_id, 80)}: {why}; the store at {self.folder} holds {listed}")
        with reporting_writes(found[0]):
            shared = [path.stat().st_nlink > 1 for path in found[0].iterdir()]
            shutil.rmtree(found[0].rename(self.folder / f"{_DRAFT}{found[0].name}"))
        return Forgotten(found[0].name, shared.count(False), shared.count(True))

    @contextmanager
    def deposit(self, session_id: str) -> Iterator["Deposit"]:
        """Collect one export's texts. If the block fails, even after `commit`, they are taken out again."""
        deposit = Deposit(self, session_id)
        try:
            yield deposit
        except BaseException:
            deposit.withdraw()
            raise

    def _exports(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*") if path.is_dir())


class Deposit:
    """One export's folder, while it is written. Nothing is created until there is something to store."""

    def __init__(self, store: Store, session_id: str) -> None:
        self._store = store
        self._draft, self._final = store.folder / f"{_DRAFT}{session_id}", store.folder / session_id
        self._written: list[Path] = []
        self._inherited: set[str] = set()
        self._elsewhere: dict[str, Path] | None = None

    def put(self, pieces: Iterable[str]) -> str:
        """Store one text, and return its SHA-256."""
        digest, compressor = hashlib.sha256(), zstd.ZstdCompressor(options=_QUICK)
        with reporting_writes(self._store.folder):
            elsewhere, part = self._open(), self._draft / "part"
            with open(part, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                for chunk in _chunks(pieces):
                    digest.update(chunk)
                    file.write(compressor.compress(chunk))
                file.write(compressor.flush())
            path = self._draft / f"{digest.hexdigest()}.zst"
            with suppress(OSError, KeyError):  # Sharing saves space, and nothing depends on it.
                if filecmp.cmp(elsewhere[path.name], part, shallow=False):
                    path.hardlink_to(elsewhere[path.name])
            if path.exists():
                part.unlink()
            else:
                self._written.append(part.rename(path))
        return digest.hexdigest()

    def inherit(self, reference: str) -> bool:
        """Hold on to an earlier export's text, and to all that it may point at. False if it is gone."""
        with reporting_writes(self._store.folder):
            if reference in self._inherited:
                return True
            try:
                folder = self._store.find(reference).parent
            except InputError:
                return False
            self._open()
            for source in folder.glob("*.zst"):
                self._inherited.add(source.name[: len(reference)])
                if not (path := self._draft / source.name).exists():
                    try:
                        path.hardlink_to(source)
                    except OSError:
                        self._written.append(Path(shutil.copy(source, path)))
        return True

    def commit(self) -> None:
        """Make the folder durable and visible."""
        if self._elsewhere is None:
            return
        with reporting_writes(self._store.folder):
            for path in self._written:
                with path.open("ab") as file:
                    os.fsync(file.fileno())
            sync_folder(self._draft)
            self._draft.rename(self._final)
            sync_folder(self._store.folder)

    def withdraw(self) -> None:
        for folder in (self._draft, self._final):
            shutil.rmtree(folder, ignore_errors=True)

    def _open(self) -> dict[str, Path]:
        """Create the draft folder, and return the texts that other exports hold, by file name."""
        if self._elsewhere is None:
            make_folders(self._draft)
            for draft in self._store.folder.glob(f"{_DRAFT}*"):
                with suppress(OSError):  # What a killed export left.
                    if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                        shutil.rmtree(draft)
            self._elsewhere = {path.name: path for path in self._store.folder.glob("[!.]*/*.zst")}
        return self._elsewhere


def _chunks(pieces: Iterable[str]) -> Iterator[bytearray]:
    """UTF-8 in chunks large enough for hashing and compression to run at full speed."""
    held = bytearray()
    for piece in pieces:
        held += piece.encode()
        if len(held) >= _BUFFER:
            yield held
            held = bytearray()
    yield held
