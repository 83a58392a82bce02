"""Finds the location that `SESSION` means: a path, a session id, or a unique prefix of one."""

import os
from pathlib import Path

from ctxladder_core.base.errors import InputError

_MOST_LISTED = 4


def locate_session(name: str) -> Path:
    path = Path(name)
    looks_like_a_path = path.name != name or "." in name
    if not name.strip():
        raise InputError("NOT_FOUND", "the session's name is empty")
    if os.path.lexists(path) or looks_like_a_path:
        return path
    # A screen that is given a path need not wait for the agents to load.
    from ctxladder_core.agents.registry import SOURCES
    from ctxladder_core.usecases.sessions import session_folders

    listings = (listing for source in SOURCES.values() for listing in source.listings())
    matches = [listing for listing in listings if listing.id.lower().startswith(name.lower())]
    matches = [listing for listing in matches if listing.id == name] or matches
    if not matches:
        folders = " or ".join(map(str, session_folders()))
        raise InputError("NOT_FOUND", f"{name}: no such file, and no session id in {folders} starts with it")
    if len(matches) > 1:
        listed = ", ".join(listing.id for listing in matches[:_MOST_LISTED])
        more = ", …" if len(matches) > _MOST_LISTED else ""
        raise InputError("AMBIGUOUS", f"{name}: ambiguous, {len(matches)} session ids start with it: {listed}{more}")
    return matches[0].location
