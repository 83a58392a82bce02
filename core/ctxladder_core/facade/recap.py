"""What the hook says after a compaction. It does not load pydantic."""

from ctxladder_core.conversation.recap import recap
from ctxladder_core.usecases.sessions import read_session

__all__ = ["read_session", "recap"]
