"""Runs the app, for the commands that open a screen."""

from __future__ import annotations

import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from ctxladder_tui.cli.output import say

if TYPE_CHECKING:
    from textual.screen import Screen

    from ctxladder_core.facade.basics import CtxladderError
    from ctxladder_tui.app import Ctxladder

_KILLED_BY = 128
"""Plus the signal's number, as a shell would report it."""


def has_a_screen(arguments: Namespace) -> bool:
    return not arguments.json and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def run_app(first: Callable[[Ctxladder], Screen[None]]) -> int:
    import asyncio

    from ctxladder_tui.app import Ctxladder

    app = Ctxladder(first)

    async def run() -> CtxladderError | None:
        def leave(number: int, frame: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # A second one ends the process, whatever it is doing.
            loop.call_soon_threadsafe(app.exit, None, _KILLED_BY + number)

        loop = asyncio.get_running_loop()
        handlers = {number: signal.signal(number, leave) for number in (signal.SIGTERM, signal.SIGINT)}
        try:
            return await app.run_async()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    try:
        # Unlike App.run, this waits for the workers' threads: an export may be past the point of no return.
        error = asyncio.run(run())
    finally:
        app.tidy_up()
        _print_exports(app)
    if error:
        raise error
    return app.return_code or 0


def _print_exports(app: Ctxladder) -> None:
    for exported in app.exports:
        from ctxladder_tui.cli.printed.exports import resume
        from ctxladder_tui.screens.export_story import FROM_THE_DEMO

        say([f"Wrote {exported.path}", *([FROM_THE_DEMO] if app.is_from_the_demo(exported) else []), *resume(exported)])
