"""A thread cannot be stopped from outside, so long work asks, as it reports progress, whether to go on."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec

from textual.worker import get_current_worker

P = ParamSpec("P")

_GIVE_WAY_SECONDS = 0.05
_REPORT_SECONDS = 0.2
_STRETCH_SECONDS = 0.002
_quiet_until = _last_pause = 0.0


class _Cancelled(Exception):
    pass


def give_way() -> None:
    """Make workers wait for a moment. Python runs one thread at a time, and the screen's has to go first."""
    global _quiet_until
    _quiet_until = time.monotonic() + _GIVE_WAY_SECONDS


def check_cancelled(share: float = 0) -> None:
    """A progress callback: it gives way to the screen, and ends the work once nobody waits for it."""
    global _last_pause
    now = time.monotonic()
    if now > _last_pause + _STRETCH_SECONDS:
        # Even a short sleep matters: a thread that only keeps reading a file can starve all others.
        time.sleep(max(_quiet_until - now, 0.00005))
        _last_pause = time.monotonic()
    if get_current_worker().is_cancelled:
        raise _Cancelled


def throttled(show: Callable[[float], object]) -> Callable[[float], None]:
    """The same, which also passes the share on to `show`, a few times a second."""
    due = time.monotonic() + _REPORT_SECONDS

    def progress(share: float) -> None:
        nonlocal due
        check_cancelled()
        if time.monotonic() > due:
            show(share)
            due = time.monotonic() + _REPORT_SECONDS

    return progress


def cancellable(work: Callable[P, None]) -> Callable[P, None]:
    @wraps(work)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with suppress(_Cancelled):
            work(*args, **kwargs)

    return run
