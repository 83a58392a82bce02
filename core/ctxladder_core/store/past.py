"""Which export a session is, continues or was forked from, and so what it needs of the store."""

from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

from msgspec import Struct

from ctxladder_core.base.text import counted
from ctxladder_core.conversation.entry import LEDGER_TOOL, LEFT_BEHIND, OWN_TEXT, RESULT, Entry
from ctxladder_core.conversation.model import Conversation, Finding
from ctxladder_core.store.folder import ExportFolder, exports_in, reachable, references_in
from ctxladder_core.store.formats import Manifest, Masks, combined
from ctxladder_core.store.texts import Store

STORE_GONE = "EARLIER_STORE_GONE"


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
