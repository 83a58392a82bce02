"""What the status line and the per-turn hook need. It loads no agent, and none of the larger libraries."""

from ctxladder_core.status.outlook import USUAL_WAIT, Figures, Level, Outlook, QuotaUse, outlook_of, working_window
from ctxladder_core.storage.last_records import last_records
from ctxladder_core.store.figures import is_news, is_session_id, keep_figures, kept_figures

__all__ = [
    "USUAL_WAIT",
    "Figures",
    "Level",
    "Outlook",
    "QuotaUse",
    "is_news",
    "is_session_id",
    "keep_figures",
    "kept_figures",
    "last_records",
    "outlook_of",
    "working_window",
]
