"""A thread cannot be stopped from outside, so long work asks, as it reports progress, whether to go on."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec

from textual.worker import get_current_worker

P = ParamSpec("P")


class _Cancelled(Exception):
    pass


def check_cancelled(share: float = 0) -> None:
    """A progress callback that ends the current worker's work once nobody waits for it."""
    if get_current_worker().is_cancelled:
        raise _Cancelled


def cancellable(work: Callable[P, None]) -> Callable[P, None]:
    @wraps(work)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with suppress(_Cancelled):
            work(*args, **kwargs)

    return run
