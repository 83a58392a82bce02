"""Deletes an export and its stored texts. The session goes first, so that no placeholder is ever left dead."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ctxladder_core.agents.registry import AGENTS, SINKS, SOURCES
from ctxladder_core.base.atomic import reporting_writes
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError, Refusal
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.reading import reporting_reads
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.lineage import Lineage, count_spoken
from ctxladder_core.conversation.model import Conversation, Ending
from ctxladder_core.store.folder import ExportFolder, exports_in
from ctxladder_core.store.heritage import needed_by
from ctxladder_core.store.lock import locked
from ctxladder_core.store.manifest import Manifest
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.exports.listing import Listings, is_gone, listings_by_id, sessions_since
from ctxladder_core.usecases.exports.writing import SOURCE_ID_CHARS, file_sha256
from ctxladder_core.usecases.find import locate_session
from ctxladder_core.usecases.sessions import read_session

NEEDS_FORCE = "NEEDS_FORCE"


class Undone(Document):
    session_id: str
    deleted: tuple[str, ...]
    """The session's files, and its folder in the store."""
    commands: tuple[str, ...]
    """What the person still has to run, if the agent has imported the session."""


@dataclass(frozen=True, slots=True)
class _Copy:
    """A place that holds the exported session."""

    location: Path
    is_continued: bool
    session: Conversation | None = None
    """It is not read if the file is still as it was written."""


def undo_export(name: str, force: bool = False, store: Store | None = None, progress: Progress = no_progress) -> Undone:
    """`name` is a path, a session id or a unique prefix. Raises Refusal with NEEDS_FORCE if anything would be lost."""
    store = store or Store()
    with locked(store.folder):
        listings = listings_by_id()
        exports = {export.session_id: export for export in exports_in(store.folder)}
        session_id, named = _identify(name, exports)
        export = exports.get(session_id)
        manifest = export.manifest if export else None
        _, listing = listings.get(session_id, (None, None))
        places = filter(None, (manifest.path if manifest else None, named, listing.location if listing else None))
        copies = [copy for place in dict.fromkeys(places) if (copy := _copy_at(place, session_id, manifest))]
        session = next((copy.session for copy in copies if copy.session), None)
        agent = manifest.target if manifest else session.provider if session else ""
        if not (force or copies or (manifest and is_gone(manifest, listings))):
            message = f"{session_id}: its session was not found, and may be in use; --force deletes its texts anyway"
            raise Refusal(NEEDS_FORCE, message)
        if continued := not force and next((copy.location for copy in copies if copy.is_continued), None):
            message = f"{continued}: has been continued since it was written; --force deletes that work too"
            raise Refusal(NEEDS_FORCE, message)
        since = export.created_at() if export else session.last_active if session else None
        for other in sessions_since(agent, since, progress) if since and not force else ():
            if other.id != session_id and other.id not in exports and _is_fork(other, export, session, exports):
                message = f"{session_id}: has been forked as {other.id}, which needs it; --force deletes it anyway"
                raise Refusal(NEEDS_FORCE, message)
        lineage = manifest.lineage if manifest else session.lineage if session else None
        if not force and (missing := _what_is_missing(lineage, export, exports, listings)):
            message = f"{session_id}: {missing}, so this may be the last copy; --force deletes it anyway"
            raise Refusal(NEEDS_FORCE, message)
        deleted = [copy.location for copy in copies if copy.location.is_file()]
        for path in deleted:
            with reporting_writes(path):
                path.unlink(missing_ok=True)
        if agent in SINKS:
            with suppress(OSError):  # A title without its session does no harm.
                SINKS[agent].retract(session_id)
        if export:
            store.forget(session_id)
            deleted.append(export.path)
    commands = SINKS[agent].delete_commands(session_id) if agent in SINKS else []
    return Undone(session_id=session_id, deleted=tuple(map(str, deleted)), commands=tuple(map(shlex.join, commands)))


def _identify(name: str, exports: Mapping[str, ExportFolder]) -> tuple[str, Path | None]:
    """The export's id, and the place that `name` leads to, if the store alone does not know it."""
    found = [session_id for session_id in exports if name and session_id.startswith(name)]
    if len(found) > 1:
        raise InputError("AMBIGUOUS", f"{clip(name, 80)}: ambiguous, the ids of {len(found)} exports start with it")
    if found:
        return found[0], None
    location = locate_session(name).absolute()
    written = [each for each in exports.values() if each.manifest and each.manifest.path == location]
    for export in sorted(written, key=ExportFolder.created_at, reverse=True):
        if _copy_at(location, export.session_id, export.manifest):
            return export.session_id, None
    session = read_session(location)
    if not (session.id in exports or (session.lineage and session.lineage.session_id == session.id)):
        what = "a fork of an export, or one that left no record" if session.lineage else "not an export"
        raise Refusal("NOT_AN_EXPORT", f"{location}: is {what}; undo deletes only what ctxladder wrote")
    return session.id, location


def _copy_at(location: Path, session_id: str, manifest: Manifest | None) -> _Copy | None:
    with reporting_reads(location):
        if manifest and location.is_file() and file_sha256(location) == manifest.sha256:
            return _Copy(location, is_continued=False)
    with suppress(InputError):
        session = read_session(location)
        return _Copy(location, _is_continued(session, manifest), session) if session.id == session_id else None
    # A session that no longer reads, or a document that has been edited. Elsewhere it could be any file.
    is_ours = manifest and (manifest.at_destination or _is_document(manifest.target))
    return _Copy(location, is_continued=True) if is_ours and location.is_file() else None


def _is_document(target: str) -> bool:
    return target in AGENTS and (AGENTS[target].variant_of or target) not in SOURCES


def _is_continued(session: Conversation, manifest: Manifest | None) -> bool:
    """An export has no usage figures and a finished turn. Merely opening it may add records, but no messages."""
    lineage = manifest.lineage if manifest else session.lineage  # An agent that rewrites the file may drop it.
    if lineage and lineage.session_id:
        return bool(session.readings) or count_spoken(session.entries) > lineage.spoken
    return bool(session.readings) or session.ending is not Ending.FINISHED


def _is_fork(
    other: Conversation, export: ExportFolder | None, session: Conversation | None, exports: Mapping[str, ExportFolder]
) -> bool:
    if session and ((session.lineage and other.lineage == session.lineage) or session.id in other.forked_from()):
        return True
    return bool(export and needed_by(other, [export], list(exports.values())))


def _what_is_missing(
    lineage: Lineage | None, export: ExportFolder | None, exports: Mapping[str, ExportFolder], listings: Listings
) -> str:
    """Nothing, if the export could be made again."""
    if not (lineage and _source_reads(lineage, listings)):
        return "its source is not found, or has become shorter"
    if export and lineage.source_id not in exports and any(each.stem == lineage.source_id for each in export.indexes()):
        return "its source is an export whose own store is gone"
    return ""


def _source_reads(lineage: Lineage, listings: Listings) -> bool:
    listed = [listings[lineage.source_id][1].location] if lineage.source_id in listings else []
    for location in (*listed, *([Path(lineage.source_path)] if lineage.source_path else [])):
        with suppress(InputError):
            source = read_session(location)
            is_whole = count_spoken(source.entries) >= lineage.source_spoken
            if is_whole and clip(source.id, SOURCE_ID_CHARS) == lineage.source_id:
                return True
    return False
