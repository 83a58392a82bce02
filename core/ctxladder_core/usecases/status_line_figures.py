"""Adds to a conversation the figures that its agent gave our status line, and keeps out of its own records."""

from dataclasses import replace

from ctxladder_core.base.instants import from_epoch
from ctxladder_core.conversation.model import Conversation, QuotaWindow
from ctxladder_core.store.figures import kept_figures


def with_status_line_figures(conversation: Conversation) -> Conversation:
    has_its_own = conversation.host_window or conversation.quota_windows
    if has_its_own or not (figures := kept_figures(conversation.provider, conversation.id)):
        return conversation
    # A session that has since passed the window has been given a larger one.
    latest = conversation.readings[-1].input if conversation.readings else 0
    periods = (QuotaWindow(use.minutes, use.used_percent, from_epoch(use.resets_at or 0)) for use in figures.quota)
    return replace(
        conversation,
        host_window=figures.window_tokens if (figures.window_tokens or 0) > latest else None,
        quota_windows=tuple(periods),
        figures_at=from_epoch(figures.observed_at),
    )
