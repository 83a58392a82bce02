"""Finds the file that `SESSION` means: a path, a session id, or a unique prefix of one."""

import os
from pathlib import Path

from ctxladder_core.errors import InputError

_MOST_LISTED = 4


def locate_session(name: str) -> Path:
    path = Path(name)
    looks_like_a_path = path.name != name or "." in name
    if not name.strip():
        raise InputError("NOT_FOUND", "the session's name is empty")
    if os.path.lexists(path) or looks_like_a_path:
        return path
    from ctxladder_core.providers.registry import (
        CLIENTS,  # A screen that is given a path need not wait for it.
    )

    matches = [
        (session_id, found)
        for client in CLIENTS.values()
        for session_id, found in client.sessions().items()
        if session_id.lower().startswith(name.lower())
    ]
    matches = [match for match in matches if match[0] == name] or matches
    if not matches:
        folders = " or ".join(str(client.sessions_folder()) for client in CLIENTS.values())
        raise InputError("NOT_FOUND", f"{name}: no such file, and no session id in {folders} starts with it")
    if len(matches) > 1:
        listed = ", ".join(session_id for session_id, _ in matches[:_MOST_LISTED])
        more = ", …" if len(matches) > _MOST_LISTED else ""
        raise InputError("AMBIGUOUS", f"{name}: ambiguous, {len(matches)} session ids start with it: {listed}{more}")
    return matches[0][1]
