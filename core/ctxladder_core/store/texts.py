"""The store of removed content.

    <user data folder>/ctxladder/store/v1/<id of the new session>/<SHA-256 of the text>.zst

An export's folder holds all that its session can recall, including what it inherited from earlier exports, and
a manifest that says whose it is. Equal content is shared between folders by hard links, so removing one folder
cannot take anything from another. A folder comes and goes by one rename, so readers need no lock. Every change
is made under the one lock.
"""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import make_folders, reporting_writes
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import clip
from ctxladder_core.shrink.stand_ins import REF_LENGTH
from ctxladder_core.store.deposit import Deposit, discard, locked, settle
from ctxladder_core.store.folder import ExportFolder, checked_lines, exports_in

_REFERENCE = re.compile(r"[0-9a-f]{4,64}")
_UNGUESSABLE = 8
_MOST_LISTED = 8


class Forgotten(Document):
    session_id: str
    deleted: int
    still_shared: int
    """Texts that another export still holds."""


class Store:
    def __init__(self, root: Path | None = None) -> None:
        """`root` is the store's folder: by default, the one under the user's data folder."""
        self.folder = (root or Machine.current().data_folder / "store") / "v1"

    @classmethod
    def on(cls, machine: Machine) -> "Store":
        return cls(machine.data_folder / "store")

    def recall(self, reference: str) -> str:
        """Return the exact text behind a reference, or behind a unique prefix of one."""
        lines, _ = self.open(reference)
        return b"".join(lines).decode()

    def open(
        self, reference: str, is_near: Callable[[str], bool] | None = None
    ) -> tuple[Iterator[bytes], list[ExportFolder]]:
        """The same as lines of UTF-8, and the exports that hold it. The text is checked before any of it is given.

        With `is_near`, a prefix that could be guessed reaches only the exports in the folders that this accepts.
        """
        wanted, exports = _hex_digits(reference), exports_in(self.folder)
        reached = exports
        if is_near and len(wanted) < _UNGUESSABLE:
            reached = [each for each in exports if each.manifest and is_near(each.manifest.cwd)]
        if path := _only_match(wanted, reached):
            return checked_lines(path), [export for export in exports if export.text(path.stem).exists()]
        # A unit's `recoveryRef` is the hash of its own body, which may have been stored among others.
        masked_first = sorted(exports, key=lambda export: not (export.masks and export.masks.is_masked))
        for export in masked_first if len(wanted) >= REF_LENGTH else ():
            for body in export.bodies():
                if hashlib.sha256(body).hexdigest().startswith(wanted):
                    return io.BytesIO(body), [export]
        raise self._unknown(wanted)

    def find(self, reference: str) -> Path:
        """The file of a stored text."""
        wanted = _hex_digits(reference)
        if path := _only_match(wanted, exports_in(self.folder)):
            return path
        raise self._unknown(wanted)

    def forget(self, session_id: str) -> Forgotten:
        """Delete what one export stored, and nothing that another still needs. A unique prefix will do."""
        with locked(self.folder), reporting_writes(self.folder):
            found = [
                export for export in exports_in(self.folder) if session_id and export.session_id.startswith(session_id)
            ]
            if len(found) != 1:
                code, why = ("AMBIGUOUS", "ambiguous") if found else ("NOT_FOUND", "no export has this id")
                held = [export.session_id for export in found or exports_in(self.folder)] or ["nothing"]
                listed = ", ".join(held[:_MOST_LISTED]) + (", …" if len(held) > _MOST_LISTED else "")
                raise InputError(code, f"{clip(session_id, 80)}: {why}; the store at {self.folder} holds {listed}")
            shared = [path.stat().st_nlink > 1 for path in found[0].texts()]
            discard(found[0].path)
        return Forgotten(found[0].session_id, shared.count(False), shared.count(True))

    @contextmanager
    def deposit(self, session_id: str, session: Path | None = None) -> Iterator[Deposit]:
        """Collect one export's texts. If the block fails they are taken out again, unless `session` got its name."""
        with reporting_writes(self.folder):
            make_folders(self.folder)
        with locked(self.folder):
            deposit, taken = Deposit(self.folder, session_id, session), session and os.path.lexists(session)
            try:
                deposit.begin()
                yield deposit
            except BaseException:
                if taken or not (session and os.path.lexists(session)):
                    deposit.withdraw()
                raise
            finally:
                with suppress(OSError):  # The next holder of the lock tries again.
                    settle(self.folder)

    def _unknown(self, reference: str) -> InputError:
        is_short = len(reference) < _UNGUESSABLE
        why = "outside its project, give all of the reference" if is_short else "it may have been forgotten"
        return InputError("UNKNOWN_REF", f"{reference}: not in the store at {self.folder}; {why}")


def _only_match(prefix: str, exports: list[ExportFolder]) -> Path | None:
    found = {path.stem: path for export in exports for path in export.texts(prefix)}
    if len(found) > 1:
        listed = ", ".join(digest[: len(prefix) + 8] for digest in sorted(found)[:4])
        raise InputError("AMBIGUOUS_REF", f"{prefix}: ambiguous, {len(found)} texts start with it: {listed}")
    return next(iter(found.values()), None)


def _hex_digits(reference: str) -> str:
    wanted = reference.strip().lower().removeprefix("sha256:")
    if not _REFERENCE.fullmatch(wanted):
        raise InputError("BAD_REF", f"{clip(reference, 80)}: a REF is 4 to 64 hex digits, as a placeholder gives it")
    return wanted
