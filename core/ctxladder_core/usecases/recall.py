"""What `recall` and `reveal` print. A model may run the first unasked, and never the second."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.masks import KnownSecrets, mask_ids_in, unmasked
from ctxladder_core.store.folder import ExportFolder, checked_lines, exports_in, is_heading, transcript_of
from ctxladder_core.store.formats import combined, teach, values_of
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.finding import Project
from ctxladder_core.usecases.session_index import SessionIndex
from ctxladder_core.usecases.texts import SCANNED_CHARS

Lines = Iterator[tuple[int, bytes]]
"""Each line of a text with its number, which is the same whether or not the text is masked."""


def recalled(reference: str, machine: Machine, first: int = 1, *, mask: bool = False) -> Lines:
    """A text from line `first` on. It is masked if any export that holds it is, or with `mask`."""
    lines, holders = _open(reference, machine)
    record = combined(export.masks for export in holders)
    numbered: Lines = enumerate(lines, 1)
    if mask or (record and record.is_masked):
        teach(known := KnownSecrets(), record)
        if not record:
            _learn(holders, known)
        numbered = _masked(numbered, known, first)
    return (each for each in numbered if each[0] >= first)


def revealed(reference: str, machine: Machine, first: int = 1) -> Lines:
    """A text with its secrets, also those that an earlier export had masked in it. Or the secret behind one mask."""
    store, (mask_id, *_) = Store.on(machine), mask_ids_in(reference) or [reference.strip().lower()]
    latest_first = sorted(exports_in(store.folder), key=ExportFolder.created_at, reverse=True)
    # A rule file may have changed between two exports of one session, so that one id has several values.
    if secrets := dict.fromkeys(filter(None, (values_of(export.masks).get(mask_id) for export in latest_first))):
        return numbered_lines("".join(f"{secret}\n" for secret in secrets), first)
    lines, holders = _open(reference, machine)
    values = values_of(combined(export.masks for export in holders))
    wanted = (each for each in enumerate(lines, 1) if each[0] >= first)
    return ((number, unmasked(line.decode(), values).encode()) for number, line in wanted) if values else wanted


def numbered_lines(text: str, first: int = 1) -> Lines:
    return (each for each in enumerate(io.BytesIO(text.encode()), 1) if each[0] >= first)


def _open(reference: str, machine: Machine) -> tuple[Iterator[bytes], list[ExportFolder]]:
    with SessionIndex(machine) as index:
        return Store.on(machine).open(reference, Project(index).holds)


def _learn(exports: Iterable[ExportFolder], known: KnownSecrets) -> None:
    """With no record of their secrets, only the rest of their texts can show that a repeated value is one."""
    room = SCANNED_CHARS
    for path in dict.fromkeys(path for export in exports for path in export.texts()):
        with suppress(InputError):
            for _, _, body in transcript_of(checked_lines(path)):
                known.learn(body)
                if (room := room - len(body)) < 0:
                    return


def _masked(lines: Lines, known: KnownSecrets, first: int) -> Lines:
    """An entry is masked whole, since a private key has many lines. One that ends before `first` is passed over."""
    for entry in _entries(lines):
        if entry[-1][0] >= first:
            text = known.mask(b"".join(line for _, line in entry).decode())
            yield from enumerate(io.BytesIO(text.encode()), entry[0][0])


def _entries(lines: Iterable[tuple[int, bytes]]) -> Iterator[list[tuple[int, bytes]]]:
    """The lines of each entry, and each heading by itself."""
    entry: list[tuple[int, bytes]] = []
    for numbered in lines:
        if is_heading(numbered[1]):
            yield from filter(None, (entry, [numbered]))
            entry = []
        else:
            entry.append(numbered)
    yield from filter(None, [entry])
