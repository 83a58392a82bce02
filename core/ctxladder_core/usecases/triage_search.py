"""Searches the sessions of triage, some at a time, so that the first matches do not wait for the last session."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.usecases.search.searching import Match, search_sessions
from ctxladder_core.usecases.sessions import open_session
from ctxladder_core.usecases.triage import Row, last_active

_SESSIONS_AT_A_TIME = 25
_MATCHES_AT_A_TIME = 40
_MOST_HITS = 1_000


@dataclass(frozen=True, slots=True)
class Hit:
    row: Row
    match: Match


@dataclass(frozen=True, slots=True)
class Searched:
    hits: tuple[Hit, ...]
    sessions: int
    missed: int
    """How many of them could not be searched whole."""
    is_done: bool


def search_rows(rows: Sequence[Row], query: str, progress: Progress = no_progress) -> Iterator[Searched]:
    """All that has been found so far, again and again. The latest sessions come first."""
    latest_first = sorted(rows, key=last_active, reverse=True)
    hits: list[Hit] = []
    owners: dict[str, Row] = {}
    missed = 0

    def read(batch: Sequence[Row]) -> Iterator[Conversation]:
        nonlocal missed
        for row in batch:
            progress(0)
            try:
                conversation = open_session(Path(row.session.path)).read(progress)
            except CtxladderError:
                missed += 1
            else:
                owners[conversation.id] = row
                yield conversation

    for start in range(0, max(1, len(rows)), _SESSIONS_AT_A_TIME):
        end = min(len(rows), start + _SESSIONS_AT_A_TIME)
        found = search_sessions(read(latest_first[start:end]), query, _MATCHES_AT_A_TIME, progress=progress)
        hits += [Hit(owners[match.session_id], match) for match in found.matches if match.session_id in owners]
        missed += len(found.findings)
        is_done = end == len(rows) or len(hits) >= _MOST_HITS
        yield Searched(tuple(hits), end, missed, is_done)
        if is_done:
            return
