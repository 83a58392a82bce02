"""Finds, opens and redacts a session of any agent.

An agent that cannot list its own hides no other's.

The agents are imported only once they are needed, so that a screen that is given a path need not wait for them.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ctxladder_core.agents.registry import SINKS, SOURCES, recognise, toolbox_of
from ctxladder_core.agents.source import Listing
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.files import refuse_existing, reporting_reads
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.records.session import OpenSession

if TYPE_CHECKING:
    from ctxladder_core.agents.source import Listing


def open_session(location: Path, leaf: str | None = None) -> OpenSession:
    with reporting_reads(location):
        agent, sample = recognise(location)
        if leaf is None:
            return SOURCES[agent].open(location, toolbox_of(agent), sample)
        return SOURCES[agent].open_branch(location, toolbox_of(agent), sample, leaf)


def read_session(path: str | os.PathLike[str], *, leaf: str | None = None) -> Conversation:
    """Read an agent's session, or a list of messages. Raises InputError.

    `leaf` is the id of the record, or a unique prefix of it, at which the branch to read ends. By default it is the
    branch that the agent would resume.
    """
    return open_session(Path(path), leaf).read()


def has_changed(conversation: Conversation) -> bool:
    """Whether a session is no longer as it was read."""
    try:
        return SOURCES[conversation.provider].version(Path(conversation.path)) != conversation.version
    except OSError:
        return True


def session_folders() -> list[Path]:
    """Where the agents keep their sessions."""
    return [folder for source in SOURCES.values() for folder in source.folders()]


def listings_of(agents: Iterable[str] = SOURCES) -> list[tuple[str, Listing]]:
    """Each with its agent, the latest written first."""
    found: list[tuple[str, Listing]] = []
    for agent in SOURCES.keys() & agents:
        with suppress(CtxladderError, OSError):
            found += ((agent, listing) for listing in SOURCES[agent].listings())
    return sorted(found, key=lambda pair: (-pair[1].modified_ns, pair[1].id))


def summaries(listings: Iterable[tuple[str, Listing]]) -> Iterator[tuple[Listing, Conversation]]:
    """Enough of each readable session to tell its folder and its quota."""
    for agent, listing in listings:
        with suppress(CtxladderError, OSError):
            summary = SOURCES[agent].summarise(listing.location, toolbox_of(agent))
            yield listing, summary or read_session(listing.location)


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


def redact_session(source: str | os.PathLike[str], out: str | os.PathLike[str]) -> list[Path]:
    """Write the copy to `out`. Return it, and then the copies beside it of any files that a fork builds on."""
    location, copy = Path(source), Path(out).absolute()
    refuse_existing(copy)
    with reporting_reads(location):
        name, sample = recognise(location)
        return SOURCES[name].redact(location, copy, toolbox_of(name), sample)


def agent_names() -> list[str]:
    return list(SINKS)


def session_ids() -> list[str]:
    return [listing.id for _, listing in listings_of()]
