"""Opens and reads a session of any agent."""

import os
from pathlib import Path

from ctxladder_core.agents.registry import SOURCES, recognise, toolbox_of
from ctxladder_core.base.reading import reporting_reads
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.storage.session import OpenSession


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
