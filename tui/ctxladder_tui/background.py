"""Long work in a thread. As it reports progress, it lets the screen go first, and stops if nobody waits for it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from textual.widget import Widget
from textual.worker import get_current_worker

from ctxladder_core.base.progress import Progress

P = ParamSpec("P")
T = TypeVar("T")

_STRETCH_SECONDS = 0.003
_LONGEST_WAIT_SECONDS = 0.1
_LONGEST_DRAWING_SECONDS = 0.2
_REPORT_SECONDS = 0.2


class _Cancelled(Exception):
    pass


class ForgetfulThreads(ThreadPoolExecutor):
    """Textual notes the worker in its thread's context. An idle thread would so keep a closed session alive."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(Context().run, partial(fn, *args, **kwargs))


def check_cancelled(share: float = 0) -> None:
    """End the work, if it was cancelled: a thread cannot be stopped from outside."""
    if get_current_worker().is_cancelled:
        raise _Cancelled


def throttled(show: Callable[[float], object] = lambda share: None) -> Progress:
    """The progress callback for one piece of work. It passes the share on to `show`, a few times a second."""
    pause_at, report_at = (time.monotonic() + seconds for seconds in (_STRETCH_SECONDS, _REPORT_SECONDS))

    def progress(share: float) -> None:
        nonlocal pause_at, report_at
        if time.monotonic() > pause_at:
            _queue_behind_the_screen()
            pause_at = time.monotonic() + _STRETCH_SECONDS
        check_cancelled()
        if time.monotonic() > report_at:
            show(share)
            report_at = time.monotonic() + _REPORT_SECONDS

    return progress


def _queue_behind_the_screen() -> None:
    """Python runs one thread at a time. Wait until the app has handled what it has; when it is idle, that is now."""
    handled = threading.Event()
    if get_current_worker().node.app.call_later(handled.set):
        handled.wait(_LONGEST_WAIT_SECONDS)


def cancellable(work: Callable[P, None]) -> Callable[P, None]:
    @wraps(work)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        with suppress(_Cancelled):
            work(*args, **kwargs)

    return run


def draw_first(widget: Widget, show: Callable[[], object]) -> None:
    """Hold the work up until what `show` changes is on screen."""
    drawn = threading.Event()

    def show_and_tell() -> None:
        show()
        widget.call_after_refresh(drawn.set)

    if widget.call_later(show_and_tell):
        drawn.wait(_LONGEST_DRAWING_SECONDS)


def after_drawing(widget: Widget, call: Callable[[], object]) -> None:
    """Textual leaves such a call with whichever screen is on top, and loses it if that one closes. So a timer helps."""
    waiting = [call]

    def call_once() -> None:
        if waiting:
            widget.call_next(waiting.pop())

    widget.call_after_refresh(call_once)
    widget.set_timer(_LONGEST_DRAWING_SECONDS, call_once)
