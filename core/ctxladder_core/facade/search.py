"""Finding text in sessions and behind them."""

from ctxladder_core.usecases.search.scope import Project, session_named
from ctxladder_core.usecases.search.searching import (
    USUAL_LIMIT,
    Found,
    Match,
    exact_entry,
    masked_entry,
    search_sessions,
)

__all__ = [
    "USUAL_LIMIT",
    "Found",
    "Match",
    "Project",
    "exact_entry",
    "masked_entry",
    "search_sessions",
    "session_named",
]
