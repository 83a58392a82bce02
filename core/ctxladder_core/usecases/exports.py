"""The exports on this machine: listing them, undoing one, and pruning the stores of those that are gone.

Nothing is pruned on a guess: a session is gone only if it was written where its agent looks, the agent still
looks there, and neither it nor a session that needs its store is found.

An undo deletes the session before its texts, so that no placeholder is ever left dead.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final

from msgspec import Struct

from ctxladder_core.agents import AGENTS, SOURCES, TARGETS, agent_class
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import CtxladderError, InputError, Refusal
from ctxladder_core.base.files import reporting_reads, reporting_writes
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.shells import command_line
from ctxladder_core.base.text import clip, counted, ids_meant
from ctxladder_core.conversation.model import Conversation, Ending, Lineage, count_spoken
from ctxladder_core.status.standing import FULL_SHARE
from ctxladder_core.store import IN_PLACE
from ctxladder_core.store.deposit import locked, locked_if_writable
from ctxladder_core.store.folder import ExportFolder, exports_in
from ctxladder_core.store.formats import Manifest
from ctxladder_core.store.texts import Forgotten, Store, needed_by
from ctxladder_core.usecases.accounts import account_at, accounts_of, agent_for
from ctxladder_core.usecases.export import SOURCE_ID_CHARS, file_sha256
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.options import LAST
from ctxladder_core.usecases.project import as_typed, locate, only_work, work_named
from ctxladder_core.usecases.sessions import read_session

_CLOCK_SLACK = timedelta(days=1)


class ExportInfo(Document):
    """Of an export by the first release, only what its folder and its agent can tell."""

    session_id: str
    path: str | None
    target: str | None
    source_id: str | None
    title: str | None
    resume_command: str | None
    created_at: datetime
    stored_bytes: int
    session_exists: bool | None
    """None if it is not found, and may be elsewhere."""
    source_exists: bool | None
    """If not, the export and its store may be the last copy."""
    in_place: bool = False
    """It is the store of a compaction inside the session `source_id`, which is at `path`."""


def count_stores(rows: Sequence[ExportInfo]) -> str:
    """`2 exports and 1 compaction`."""
    in_place = sum(row.in_place for row in rows)
    exports = [counted(len(rows) - in_place, "export")] if len(rows) > in_place or not rows else []
    return " and ".join([*exports, *([counted(in_place, "compaction")] if in_place else [])])


def list_exports(machine: Machine) -> list[ExportInfo]:
    """The latest first."""
    store, index = Store.on(machine), SessionIndex(machine)
    with locked_if_writable(store.folder):
        rows = [_describe(export, index) for export in exports_in(store.folder)]
    return sorted(rows, key=lambda row: row.created_at, reverse=True)


def prunable_exports(machine: Machine, progress: Progress = no_progress) -> list[ExportInfo]:
    """The exports whose stores no session needs. This reads every session that could be a fork of one."""
    store, index = Store.on(machine), SessionIndex(machine)
    with locked_if_writable(store.folder):
        exports = exports_in(store.folder)
        gone = {each: each.manifest for each in exports if each.manifest and is_gone(each.manifest, index)}
        needed: set[ExportFolder] = set()
        for agent in {manifest.target for manifest in gone.values()}:
            since = min(manifest.created_at for manifest in gone.values() if manifest.target == agent)
            for session in sessions_since(agent, since, index, progress):
                needed |= needed_by(session, gone, exports)
        return [_describe(export, index) for export in gone if export not in needed]


def prune_exports(session_ids: Sequence[str], machine: Machine, progress: Progress = no_progress) -> list[ExportInfo]:
    """Forget those of the exports that can still be pruned, and return them."""
    store = Store.on(machine)
    with locked(store.folder):
        pruned = [row for row in prunable_exports(machine, progress) if row.session_id in session_ids]
        for row in pruned:
            store.forget(row.session_id)
    SessionIndex(machine).forget([row.session_id for row in pruned])
    return pruned


def forget_export(name: str, machine: Machine) -> Forgotten:
    """Delete what was stored for a session, or by one compaction. `name` is its id, a prefix of that, or its file."""
    name = as_typed(name, machine)
    session_id = read_session(name, machine=machine).id if Path(name).is_file() else name
    store = Store.on(machine)
    with locked(store.folder):
        exports = exports_in(store.folder)
        ids = {each.session_id for each in exports} | {each.manifest.session_id for each in exports if each.manifest}
        if len(found := ids_meant(session_id, ids)) > 1:
            raise InputError(
                "AMBIGUOUS", f"{clip(session_id, 80)}: ambiguous, it starts {', '.join(sorted(found)[:4])}"
            )
        folders = [each.session_id for each in _folders_of(found[0], exports)] if found else [session_id]
        gone = list(map(store.forget, folders))
    SessionIndex(machine).forget(found)
    return Forgotten(found[0], sum(each.deleted for each in gone), gone[-1].still_shared)


def _folders_of(session_id: str, exports: Iterable[ExportFolder]) -> list[ExportFolder]:
    """That of its export, and those of its compactions."""
    return [each for each in exports if session_id in (each.session_id, each.manifest and each.manifest.session_id)]


def sessions_since(name: str, moment: datetime, index: SessionIndex, progress: Progress) -> Iterator[Conversation]:
    """An agent's sessions that may be forks of one written at `moment`. If it cannot list them, this raises."""
    if name not in AGENTS:
        return
    agents = [
        agent_for(each, index.machine) for each in accounts_of([agent_class(name).variant_of or name], index.machine)
    ]
    listed = [each for agent in agents for each in (*agent.listings(), *agent.listings(archived=True))]
    since = moment - _CLOCK_SLACK
    for listing in reporting([each for each in listed if each.modified_ns >= since.timestamp() * 1e9], progress, 1):
        try:
            yield read_session(listing.location, machine=index.machine)
        except CtxladderError as error:
            # A file that does not read is no session, but a database that does not may hold any.
            if agents[0].is_imported and error.code != "NO_CONVERSATION":
                raise


def _describe(export: ExportFolder, index: SessionIndex) -> ExportInfo:
    manifest = export.manifest
    listing = index.by_id.get(manifest.session_id if manifest else export.session_id)
    if manifest is None:
        return ExportInfo(
            session_id=export.session_id,
            path=str(listing.location) if listing else None,
            target=listing.agent if listing else None,
            source_id=None,
            title=listing.title if listing and listing.title else None,
            resume_command=None,
            created_at=export.created_at(),
            stored_bytes=export.stored_bytes(),
            session_exists=True if listing else None,
            source_exists=None,
        )
    return ExportInfo(
        session_id=export.session_id,
        path=str(listing.location if listing and not os.path.lexists(manifest.path) else manifest.path),
        target=manifest.target,
        source_id=manifest.lineage.source_id,
        title=manifest.lineage.title,
        resume_command=manifest.resume_command,
        created_at=manifest.created_at,
        stored_bytes=export.stored_bytes(),
        session_exists=bool(listing) or os.path.lexists(manifest.path),
        source_exists=manifest.lineage.source_id in index.by_id or os.path.lexists(manifest.lineage.source_path),
        in_place=manifest.is_in_place,
    )


def is_gone(manifest: Manifest, index: SessionIndex) -> bool:
    agent = (
        agent_for(account_at(manifest.target, manifest.path, index.machine), index.machine)
        if manifest.target in SOURCES
        else None
    )
    if not (agent and manifest.at_destination) or agent.is_imported:
        return False
    looks_there = any(manifest.path.is_relative_to(folder) and folder.is_dir() for folder in agent.folders())
    return looks_there and _is_missing(manifest) and manifest.session_id not in index.by_id


def _is_missing(manifest: Manifest) -> bool:
    """Unlike `exists`, this does not take a folder that cannot be read for an answer."""
    try:
        manifest.path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


NEEDS_FORCE: Final = "NEEDS_FORCE"


class Undone(Document):
    session_id: str
    deleted: tuple[str, ...]
    """The session's files, and its folder in the store."""
    commands: tuple[str, ...]
    """What the person still has to run, if the agent has imported the session."""


class _Copy(Struct, frozen=True):
    """A place that holds the exported session."""

    location: Path
    is_continued: bool
    session: Conversation | None = None
    """It is not read if the file is still as it was written."""


def undo_export(name: str, machine: Machine, force: bool = False, progress: Progress = no_progress) -> Undone:
    """`name` is a path, a session id or a unique prefix. Raises Refusal with NEEDS_FORCE if anything would be lost."""
    store = Store.on(machine)
    with locked(store.folder):
        index = SessionIndex(machine)
        exports = {export.session_id: export for export in exports_in(store.folder)}
        session_id, named = _identify(name, exports, index)
        if session_id.startswith(IN_PLACE):
            what = "is a compaction inside your own session, which stays; `forget` deletes only its texts"
            raise Refusal("NOT_AN_EXPORT", f"{session_id}: {what}")
        export = exports.get(session_id)
        manifest = export.manifest if export else None
        listing = index.by_id.get(session_id)
        places = filter(None, (manifest.path if manifest else None, named, listing.location if listing else None))
        copies = [copy for place in dict.fromkeys(places) if (copy := _copy_at(place, session_id, manifest, machine))]
        session = next((copy.session for copy in copies if copy.session), None)
        agent = manifest.target if manifest else session.provider if session else ""
        if not (force or copies or (manifest and is_gone(manifest, index))):
            message = f"{session_id}: its session was not found, and may be in use; --force deletes its texts anyway"
            raise Refusal(NEEDS_FORCE, message)
        if continued := not force and next((copy.location for copy in copies if copy.is_continued), None):
            message = f"{continued}: has been continued since it was written; --force deletes that work too"
            raise Refusal(NEEDS_FORCE, message)
        since = export.created_at() if export else session.last_active if session else None
        for other in sessions_since(agent, since, index, progress) if since and not force else ():
            if other.id != session_id and other.id not in exports and _is_fork(other, export, session, exports):
                message = f"{session_id}: has been forked as {other.id}, which needs it; --force deletes it anyway"
                raise Refusal(NEEDS_FORCE, message)
        lineage = manifest.lineage if manifest else session.lineage if session else None
        if not force and (missing := _what_is_missing(lineage, export, exports, index)):
            message = f"{session_id}: {missing}, so this may be the last copy; --force deletes it anyway"
            raise Refusal(NEEDS_FORCE, message)
        deleted = [copy.location for copy in copies if copy.location.is_file()]
        for path in deleted:
            with reporting_writes(path):
                path.unlink(missing_ok=True)
        place = next((copy.location for copy in copies), manifest.path if manifest else store.folder)
        if target := agent_for(account_at(agent, place, machine), machine) if agent in TARGETS else None:
            with suppress(OSError):  # A title without its session does no harm.
                target.retract(session_id)
        if export:
            # With --force, a fork may still need what a compaction has stored. Then that is left to pruning.
            for folder in [export] if force else _folders_of(session_id, exports.values()):
                store.forget(folder.session_id)
                deleted.append(folder.path)
        index.forget([session_id])
    commands = target.delete_commands(session_id) if target else []
    return Undone(session_id=session_id, deleted=tuple(map(str, deleted)), commands=tuple(map(command_line, commands)))


def _identify(name: str, exports: Mapping[str, ExportFolder], index: SessionIndex) -> tuple[str, Path | None]:
    """The export's id, and the place that `name` leads to, if the store alone does not know it."""
    found = ids_meant(name, exports)
    if len(found) > 1:
        raise InputError("AMBIGUOUS", f"{clip(name, 80)}: ambiguous, the ids of {len(found)} exports start with it")
    if found:
        return found[0], None
    if name == LAST:  # As a source, an untouched export is passed over.
        name = only_work(work_named(name, index, datetime.now(UTC), FULL_SHARE), "undo").head.session.path
    location = locate(name, index).absolute()
    written = [each for each in exports.values() if each.manifest and each.manifest.path == location]
    for export in sorted(written, key=ExportFolder.created_at, reverse=True):
        if not export.session_id.startswith(IN_PLACE) and _copy_at(
            location, export.session_id, export.manifest, index.machine
        ):
            return export.session_id, None
    session = read_session(location, machine=index.machine)
    if not (session.id in exports or (session.lineage and session.lineage.session_id == session.id)):
        what = "a fork of an export, or one that left no record" if session.lineage else "not an export"
        raise Refusal("NOT_AN_EXPORT", f"{location}: is {what}; undo deletes only what ctxladder wrote")
    return session.id, location


def _copy_at(location: Path, session_id: str, manifest: Manifest | None, machine: Machine) -> _Copy | None:
    with reporting_reads(location):
        if manifest and location.is_file() and file_sha256(location) == manifest.sha256:
            return _Copy(location, is_continued=False)
    with suppress(InputError):
        session = read_session(location, machine=machine)
        return _Copy(location, _is_continued(session, manifest), session) if session.id == session_id else None
    # A session that no longer reads, or a document that has been edited. Elsewhere it could be any file.
    is_ours = manifest and (manifest.at_destination or _is_document(manifest.target))
    return _Copy(location, is_continued=True) if is_ours and location.is_file() else None


def _is_document(target: str) -> bool:
    return target in AGENTS and (agent_class(target).variant_of or target) not in SOURCES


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
    own = _folders_of(export.session_id, exports.values()) if export else []
    return bool(own and needed_by(other, own, list(exports.values())))


def _what_is_missing(
    lineage: Lineage | None, export: ExportFolder | None, exports: Mapping[str, ExportFolder], index: SessionIndex
) -> str:
    """Nothing, if the export could be made again."""
    if not (lineage and _source_reads(lineage, index)):
        return "its source is not found, or has become shorter"
    if export and lineage.source_id not in exports and any(each.stem == lineage.source_id for each in export.indexes()):
        return "its source is an export whose own store is gone"
    return ""


def _source_reads(lineage: Lineage, index: SessionIndex) -> bool:
    listed = [index.by_id[lineage.source_id].location] if lineage.source_id in index.by_id else []
    for location in (*listed, *([Path(lineage.source_path)] if lineage.source_path else [])):
        with suppress(InputError):
            source = read_session(location, machine=index.machine)
            is_whole = count_spoken(source.entries) >= lineage.source_spoken
            if is_whole and clip(source.id, SOURCE_ID_CHARS) == lineage.source_id:
                return True
    return False
