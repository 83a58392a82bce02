"""How long work reports to whoever waits for it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[float], None]
"""Is told the share of the work that is done, from 0 to 1. It may wait, or raise an exception to cancel."""


def no_progress(share: float) -> None:
    """Ignore progress."""


def reporting(items: Sequence[T], progress: Progress, every: int = 256) -> Iterator[T]:
    """Go through `items`, and report how far."""
    for start in range(0, len(items), every):
        progress(start / len(items))
        yield from items[start : start + every]
