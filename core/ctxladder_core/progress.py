"""How long work reports to whoever waits for it."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Is told the share of the work that is done, from 0 to 1. It may raise an exception, to cancel."""


def no_progress(share: float) -> None:
    """Ignore progress."""
