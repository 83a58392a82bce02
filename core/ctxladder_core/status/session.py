"""Which session a report or a row is about."""

from datetime import datetime

from ctxladder_core.conversation.model import Conversation
from ctxladder_core.protocols.documents import Document
from ctxladder_core.status.situation import epoch_of


class SessionInfo(Document):
    id: str
    provider: str
    path: str
    model: str | None = None
    title: str = ""
    cwd: str = ""
    last_active: datetime | None = None
    subagent: bool = False
    epoch: int = 0
    exported_from: str | None = None

    @classmethod
    def of(cls, conversation: Conversation) -> "SessionInfo":
        same = ("id", "provider", "path", "model", "title", "cwd", "last_active", "subagent")
        return cls(
            **{name: getattr(conversation, name) for name in same},
            epoch=epoch_of(conversation),
            exported_from=conversation.lineage.source_id if conversation.lineage else None,
        )
