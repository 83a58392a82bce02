"""Reading and redacting a session."""

from ctxladder_core.usecases.redact import redact_session
from ctxladder_core.usecases.sessions import read_session, session_folders

__all__ = ["read_session", "redact_session", "session_folders"]
