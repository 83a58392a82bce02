"""Every session on this machine."""

from ctxladder_core.usecases.board import Board
from ctxladder_core.usecases.triage import Row, agents_with_sessions, check_agent, list_sessions, matches

__all__ = ["Board", "Row", "agents_with_sessions", "check_agent", "list_sessions", "matches"]
