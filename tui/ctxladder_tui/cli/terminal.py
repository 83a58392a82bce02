"""Runs the app, for the commands that open a screen."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from ctxladder_tui.cli.output import say
from ctxladder_tui.cli.printed import exports as printed

if TYPE_CHECKING:
    from textual.screen import Screen

    from ctxladder_tui.app import Ctxladder


def has_a_screen(arguments: Namespace) -> bool:
    return not arguments.json and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def run_app(first: Callable[[Ctxladder], Screen[None]]) -> int:
    from ctxladder_tui.app import Ctxladder

    app = Ctxladder(first)
    try:
        error = app.run()
    finally:
        app.tidy_up()
    if error:
        raise error
    for exported in app.exports:
        say([f"Wrote {exported.path}", *printed.resume(exported)])
    return app.return_code or 0
