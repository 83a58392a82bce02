"""Finds the location that `SESSION` means: a path, a session id, a unique prefix of one, or `last`.

The agents are imported only once they are needed, so that a screen that is given a path need not wait for them.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.base.errors import InputError

if TYPE_CHECKING:
    from ctxladder_core.agents.source import Listing

LAST = "last"
_MOST_LISTED = 4


def locate_session(name: str) -> Path:
    path = Path(name)
    looks_like_a_path = path.name != name or "." in name
    if not name.strip():
        raise InputError("NOT_FOUND", "the session's name is empty")
    if looks_like_a_path or (os.path.lexists(path) and not (name == LAST and path.is_dir())):
        return path
    return _latest_in(Path.cwd()) if name == LAST else _by_id(name)


def _by_id(name: str) -> Path:
    from ctxladder_core.agents.registry import SOURCES
    from ctxladder_core.usecases.listings import listings_of
    from ctxladder_core.usecases.sessions import session_folders

    def named(listings: "Iterable[Listing]") -> "list[Listing]":
        return [listing for listing in listings if listing.id.lower().startswith(name.lower())]

    archived = (listing for source in SOURCES.values() for listing in source.archived())
    matches = named(listing for _, listing in listings_of()) or named(archived)
    matches = [listing for listing in matches if listing.id == name] or matches
    if not matches:
        folders = " or ".join(map(str, session_folders()))
        raise InputError("NOT_FOUND", f"{name}: no such file, and no session id in {folders} starts with it")
    if len(matches) > 1:
        listed = ", ".join(listing.id for listing in matches[:_MOST_LISTED])
        more = ", …" if len(matches) > _MOST_LISTED else ""
        raise InputError("AMBIGUOUS", f"{name}: ambiguous, {len(matches)} session ids start with it: {listed}{more}")
    return matches[0].location


def _latest_in(folder: Path) -> Path:
    """The latest session that worked in this folder; or else in the nearest one above, short of the home."""
    from ctxladder_core.usecases.listings import listings_of, summaries

    above = [parent for parent in folder.parents if not Path.home().is_relative_to(parent)]
    latest: dict[Path, Path] = {}
    for listing, session in summaries(listings_of()):
        if session.cwd and not session.subagent and "\0" not in session.cwd:
            latest.setdefault(Path(os.path.realpath(session.cwd)), listing.location)
        if folder in latest:
            break
    for candidate in (folder, *above):
        if candidate in latest:
            return latest[candidate]
    raise InputError("NOT_FOUND", f"no session has worked in {folder}; `ctxladder list` shows those of all folders")
