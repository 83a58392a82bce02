"""Finding text in sessions and behind them."""

from ctxladder_core.usecases.search.scope import Project
from ctxladder_core.usecases.search.searching import USUAL_LIMIT, Found, Match, search_sessions, whole_entry

__all__ = ["USUAL_LIMIT", "Found", "Match", "Project", "search_sessions", "whole_entry"]
