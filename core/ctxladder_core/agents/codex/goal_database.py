"""Whether a goal is in force is not in a thread's rollout, but in one row of a database. We never create that."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.sink import NewSession
from ctxladder_core.conversation.entry import digest


def copy_goal(session: NewSession) -> None:
    """Give a new thread its source's goal, with its status and what is left of its budget."""
    target = session.target
    # The row holds the objective unmasked, so it goes only to the provider that has seen it.
    if not (target.at_home and target.recipient == target.source_recipient and _path().is_file()):
        return
    with _transaction() as database:
        database.row_factory = sqlite3.Row
        found = database.execute("SELECT * FROM thread_goals WHERE thread_id = ?", (session.lineage.source_id,))
        row = found.fetchone()
        if row and session.removed.isdisjoint(digest(text) for text in (row["objective"], row["objective"].strip())):
            values = list((dict(row) | {"thread_id": session.id}).values())
            database.execute(f"INSERT INTO thread_goals VALUES ({', '.join('?' * len(values))})", values)


def erase_goal(thread_id: str) -> None:
    if _path().is_file():
        with _transaction() as database:
            database.execute("DELETE FROM thread_goals WHERE thread_id = ?", (thread_id,))


def _path() -> Path:
    return home() / "goals_1.sqlite"


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    """Raises OSError, as the client's other files do."""
    try:
        with closing(sqlite3.connect(f"{_path().as_uri()}?mode=rw", uri=True)) as database, database:
            database.execute("PRAGMA foreign_keys = ON")
            yield database
    except sqlite3.Error as error:
        raise OSError(None, f"{_path().name}: {error}") from None
