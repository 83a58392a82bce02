"""One export's folder in the store, and which of them a session needs: as that export, or as a fork of it."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

from msgspec import Struct

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import reporting_reads, zstd
from ctxladder_core.base.text import counted
from ctxladder_core.conversation.entry import LEDGER_TOOL, LEFT_BEHIND, OWN_TEXT, RESULT, Entry, Kind
from ctxladder_core.conversation.model import Conversation, Finding
from ctxladder_core.shrink.stand_ins import REF_LENGTH
from ctxladder_core.store.formats import (
    INDEX,
    Contents,
    Index,
    Manifest,
    Masks,
    combined,
    read_index,
    read_manifest,
    read_masks,
)
from ctxladder_core.store.texts import Store

TEXT = ".zst"
_DAMAGED = "the stored text does not match its hash"

_NOTICE = re.compile(r"\[ctxladder [^\n\]]{0,200}ctxladder recall ([0-9a-f]{12})\b")
_HEADING = re.compile(rf"===== ({'|'.join(Kind)})(?: [^\n]{{1,80}})? =====\n")
STORE_GONE = "EARLIER_STORE_GONE"


class ExportFolder(Struct, frozen=True, dict=True):
    path: Path

    @property
    def session_id(self) -> str:
        return self.path.name

    @cached_property
    def manifest(self) -> Manifest | None:
        return read_manifest(self.path)

    @cached_property
    def masks(self) -> Masks | None:
        return read_masks(self.path)

    @cached_property
    def references(self) -> frozenset[str]:
        """Of its texts, as placeholders give them."""
        return frozenset(path.name[:REF_LENGTH] for path in self.texts())

    def texts(self, prefix: str = "") -> list[Path]:
        return sorted(self.path.glob(f"{prefix}*{TEXT}"))

    def text(self, sha256: str) -> Path:
        return self.path / f"{sha256}{TEXT}"

    def indexes(self) -> list[Path]:
        """Its own index, and then those that came with the texts of earlier exports."""
        return sorted(self.path.glob(f"*{INDEX}"), key=lambda path: (path.stem != self.session_id, path))

    def index(self) -> Index:
        return read_index(self.path / f"{self.session_id}{INDEX}")

    def created_at(self) -> datetime:
        return self.manifest.created_at if self.manifest else datetime.fromtimestamp(self.path.stat().st_mtime, UTC)

    def stored_bytes(self) -> int:
        """With those that it shares with other exports."""
        return sum(path.stat().st_size for path in self.path.iterdir())

    def pieces(self, contents: Contents) -> Iterator[bytes]:
        """Each entry of a text, with its heading. The text is checked after the last."""
        digest = hashlib.sha256()
        with open_text(self.text(contents.sha256)) as file:
            for piece in map(file.read, contents.sizes):
                digest.update(piece)
                yield piece
            if digest.hexdigest() != contents.sha256:
                raise InputError("STORE_DAMAGED", _DAMAGED)

    def bodies(self) -> Iterator[bytes]:
        """Every entry that lies in a text of several. What cannot be read is passed over."""
        for path in self.indexes():
            with suppress(InputError):
                for contents in read_index(path).texts:
                    if len(contents.sizes) > 1:
                        yield from map(contents.body, self.pieces(contents))


def exports_in(store: Path) -> list[ExportFolder]:
    return [ExportFolder(path) for path in sorted(store.glob("[!.]*")) if path.is_dir()]


@contextmanager
def open_text(path: Path) -> Iterator[BufferedIOBase]:
    with reporting_reads(path):
        try:
            with zstd.open(path) as file:
                yield file
        except (EOFError, zstd.ZstdError):
            raise InputError("STORE_DAMAGED", _DAMAGED) from None


def checked_lines(path: Path) -> Iterator[bytes]:
    """A text's lines. It is checked before any of them is given."""
    with open_text(path) as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != path.stem:
            raise InputError("STORE_DAMAGED", _DAMAGED)
        file.seek(0)
        yield from file


def references_in(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(reference for text in texts for reference in _NOTICE.findall(text)))


def is_heading(line: bytes) -> bool:
    return line.startswith(b"===== ") and _HEADING.fullmatch(line.decode()) is not None


def transcript_of(lines: Iterable[bytes]) -> Iterator[tuple[Kind | None, int, str]]:
    """The kind, the first line and the body of each entry in a text. One that is alone has no heading, so no kind."""
    kind, first, body = None, 1, list[str]()
    for number, line in enumerate(map(bytes.decode, lines), 1):
        if (kind or number == 1) and (heading := _HEADING.fullmatch(line)):
            if kind:
                yield kind, first, "".join(body)[:-1]
            kind, first, body = Kind(heading[1]), number + 1, []
        else:
            body.append(line)
    yield kind, first, "".join(body)[: -1 if kind else None]


def reachable(references: Iterable[str], find: Callable[[str], Path]) -> tuple[list[Path], int]:
    """The texts behind `references` and behind the notices in those, and how many references are dead."""
    waiting = list(references)
    seen, texts = set(waiting), list[Path]()
    for reference in waiting:
        try:
            path = find(reference)
            inner = references_in(map(bytes.decode, checked_lines(path)))
        except InputError:
            continue
        texts.append(path)
        waiting += (each for each in inner if each not in seen)
        seen.update(inner)
    return texts, len(seen) - len(texts)


class StoredPast(Struct, frozen=True):
    export: ExportFolder | None = None
    """Its folder, if that has a manifest."""
    texts: tuple[Path, ...] = ()
    indexes: tuple[Path, ...] = ()
    dead_references: int = 0
    is_whole: bool = True
    """Nothing of the sessions behind it is missing."""
    masks: Masks | None = None

    @property
    def manifest(self) -> Manifest | None:
        return self.export.manifest if self.export else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        dead = counted(self.dead_references, "placeholder")
        message = f"{dead} of an earlier export cannot be recalled: its store is gone."
        return (Finding(STORE_GONE, None, message),) if self.dead_references else ()


def stored_past_of(conversation: Conversation, store: Store) -> StoredPast:
    exports = exports_in(store.folder)
    export = export_behind(conversation, exports)
    if export and export.manifest:
        dead, is_whole = export.manifest.dead_references, export.manifest.holds_source
        removed = tuple(text for text in export.texts() if text.stem != export.manifest.kept)
        return StoredPast(export, removed, tuple(export.indexes()), dead, is_whole, export.masks)
    entries = every_entry(conversation)
    if not (export or conversation.lineage or _has_our_notes(entries)):
        return StoredPast()
    references = references_in(conversation.read(entry) for entry in entries if not entry.picture)
    texts, dead = reachable(references, store.find)
    unmentioned = [text for text in export.texts() if text not in texts] if export else []
    holders = (each for each in exports if each is export or not each.references.isdisjoint(references))
    return StoredPast(None, (*texts, *unmentioned), (), dead, False, combined(holder.masks for holder in holders))


def export_behind(conversation: Conversation, exports: Sequence[ExportFolder]) -> ExportFolder | None:
    """The export that a session is, or else the latest one that it descends from."""
    named = next((export for export in exports if export.session_id == conversation.id), None)
    manifests = {export: export.manifest for export in exports if export.manifest} if not named else {}
    fitting = ancestors_among(conversation, manifests.values())
    latest = max(fitting, key=lambda each: (each.lineage.epoch, len(each.marks), each.created_at), default=None)
    return named or next((export for export, manifest in manifests.items() if manifest is latest), None)


def ancestors_among(conversation: Conversation, manifests: Collection[Manifest]) -> list[Manifest]:
    """The exports that a session may be, continue or be forked from. Twins cannot always be told apart."""
    if conversation.lineage:
        return [each for each in manifests if each.lineage.session_id == conversation.lineage.session_id]
    by_id = {manifest.lineage.session_id: manifest for manifest in manifests}
    if by_id and (parent := next((each for each in conversation.forked_from() if each in by_id), None)):
        return [by_id[parent]]
    # A client may copy the messages into a fork, and nothing of ours around them.
    marks = {mark for manifest in manifests for mark in manifest.marks}
    found = {entry.digest for entry in every_entry(conversation) if entry.digest in marks} if marks else set()
    return [manifest for manifest in manifests if manifest.marks and found.issuperset(manifest.marks)]


def needed_by(
    conversation: Conversation, going: Collection[ExportFolder], exports: Sequence[ExportFolder]
) -> set[ExportFolder]:
    """Of the exports that are `going`, those that a session descends from, or that alone hold a text that it names."""
    if any(export.session_id == conversation.id for export in exports):
        return {export for export in going if export.session_id == conversation.id}
    ancestors = ancestors_among(conversation, [export.manifest for export in exports if export.manifest])
    at_risk = set(_placeholders_in(conversation))
    for export in (export for export in exports if at_risk and export not in going):
        at_risk -= export.references
    return {export for export in going if export.manifest in ancestors or at_risk & export.references}


def _placeholders_in(conversation: Conversation) -> list[str]:
    """The references that it holds. Most of a session is results, and of those only our own are read."""
    entries = (entry for entry in every_entry(conversation) if entry.kind not in LEFT_BEHIND and not entry.picture)
    return references_in(conversation.read(entry) for entry in entries if entry.kind is not RESULT or entry.subject)


def every_entry(conversation: Conversation) -> list[Entry]:
    """Its entries, and what its compactions left in their place."""
    return list(chain(conversation.entries, *(compaction.history for compaction in conversation.compactions)))


def _has_our_notes(entries: Sequence[Entry]) -> bool:
    named = (entry for entry in entries if entry.tool == LEDGER_TOOL or (entry.subject and not entry.tool))
    return any(entry.tool or entry.subject.startswith(OWN_TEXT) for entry in named)
