"""Finding text in sessions and behind them."""

from ctxladder_core.usecases.search import USUAL_LIMIT, Found, Match, search_sessions, whole_entry
from ctxladder_core.usecases.search_scope import Project

__all__ = ["USUAL_LIMIT", "Found", "Match", "Project", "search_sessions", "whole_entry"]
