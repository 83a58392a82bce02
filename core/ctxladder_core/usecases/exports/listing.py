"""Lists the exports on this machine, and prunes the stores of those that are gone.

Nothing is pruned on a guess: a session is gone only if it was written where its agent looks, the agent still
looks there, and neither it nor a session that needs its store is found.
"""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from ctxladder_core.agents.registry import AGENTS, SINKS, SOURCES
from ctxladder_core.agents.source import Listing
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.store.folder import ExportFolder, exports_in
from ctxladder_core.store.heritage import needed_by
from ctxladder_core.store.lock import locked, locked_if_writable
from ctxladder_core.store.manifest import Manifest
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.listings import listings_of
from ctxladder_core.usecases.sessions import read_session

Listings = dict[str, tuple[str, Listing]]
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


def list_exports(store: Store | None = None) -> list[ExportInfo]:
    """The latest first."""
    store, listings = store or Store(), listings_by_id()
    with locked_if_writable(store.folder):
        rows = [_describe(export, listings) for export in exports_in(store.folder)]
    return sorted(rows, key=lambda row: row.created_at, reverse=True)


def prunable_exports(store: Store | None = None, progress: Progress = no_progress) -> list[ExportInfo]:
    """The exports whose stores no session needs. This reads every session that could be a fork of one."""
    store, listings = store or Store(), listings_by_id()
    with locked_if_writable(store.folder):
        exports = exports_in(store.folder)
        gone = {each: each.manifest for each in exports if each.manifest and is_gone(each.manifest, listings)}
        needed: set[ExportFolder] = set()
        for agent in {manifest.target for manifest in gone.values()}:
            since = min(manifest.created_at for manifest in gone.values() if manifest.target == agent)
            for session in sessions_since(agent, since, progress):
                needed |= needed_by(session, gone, exports)
        return [_describe(export, listings) for export in gone if export not in needed]


def prune_exports(
    session_ids: Sequence[str], store: Store | None = None, progress: Progress = no_progress
) -> list[ExportInfo]:
    """Forget those of the exports that can still be pruned, and return them."""
    store = store or Store()
    with locked(store.folder):
        pruned = [row for row in prunable_exports(store, progress) if row.session_id in session_ids]
        for row in pruned:
            store.forget(row.session_id)
    return pruned


def listings_by_id() -> Listings:
    """Every session, the archived ones too."""
    archived = [(agent, listing) for agent, source in SOURCES.items() for listing in source.archived()]
    return {listing.id: (agent, listing) for agent, listing in (*archived, *listings_of())}


def sessions_since(agent: str, moment: datetime, progress: Progress) -> Iterator[Conversation]:
    """The sessions that may be forks of one written at `moment`. If the agent cannot list them, this raises."""
    agent = (AGENTS[agent].variant_of or agent) if agent in AGENTS else agent
    since = (moment - _CLOCK_SLACK).timestamp() * 1e9
    listed = (*SOURCES[agent].listings(), *SOURCES[agent].archived()) if agent in SOURCES else ()
    recent = [each for each in listed if each.modified_ns >= since]
    for listing in reporting(recent, progress, 1):
        try:
            yield read_session(listing.location)
        except CtxladderError as error:
            # A file that does not read is no session, but a database that does not may hold any.
            if agent in SINKS and SINKS[agent].is_imported and error.code != "NO_CONVERSATION":
                raise


def _describe(export: ExportFolder, listings: Listings) -> ExportInfo:
    manifest = export.manifest
    agent, listing = listings.get(export.session_id, (None, None))
    if manifest is None:
        return ExportInfo(
            session_id=export.session_id,
            path=str(listing.location) if listing else None,
            target=agent,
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
        source_exists=manifest.lineage.source_id in listings or os.path.lexists(manifest.lineage.source_path),
    )


def is_gone(manifest: Manifest, listings: Listings) -> bool:
    sink, source = SINKS.get(manifest.target), SOURCES.get(manifest.target)
    if not (sink and source and manifest.at_destination) or sink.is_imported:
        return False
    looks_there = any(manifest.path.is_relative_to(folder) and folder.is_dir() for folder in source.folders())
    return looks_there and _is_missing(manifest) and manifest.lineage.session_id not in listings


def _is_missing(manifest: Manifest) -> bool:
    """Unlike `exists`, this does not take a folder that cannot be read for an answer."""
    try:
        manifest.path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
