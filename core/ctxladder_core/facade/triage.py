"""Every session on this machine."""

from ctxladder_core.status.pressure import Pressure
from ctxladder_core.status.quota import Quota, WindowUse
from ctxladder_core.usecases.board import Board
from ctxladder_core.usecases.preview import Exchange, Preview
from ctxladder_core.usecases.triage import (
    Alarm,
    Row,
    Verdict,
    check_agent,
    latest_quotas,
    list_sessions,
    matches,
    quota_alarm,
    quota_known_at,
    session_row,
)

__all__ = [
    "Alarm",
    "Board",
    "Exchange",
    "Pressure",
    "Preview",
    "Quota",
    "Row",
    "Verdict",
    "WindowUse",
    "check_agent",
    "latest_quotas",
    "list_sessions",
    "matches",
    "quota_alarm",
    "quota_known_at",
    "session_row",
]
