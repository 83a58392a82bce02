"""The commands that open a screen. Without a terminal they print what it would show."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ctxladder_core.errors import InputError
from ctxladder_core.files.locating import locate_session
from ctxladder_tui.commands import printed
from ctxladder_tui.commands.flags import all_options
from ctxladder_tui.commands.output import emit, say
from ctxladder_tui.opening import Opening

if TYPE_CHECKING:
    from textual.screen import Screen

    from ctxladder_tui.app import Ctxladder


def inspect(arguments: Namespace) -> int:
    if arguments.session is None and (arguments.plan or arguments.inventory or arguments.worker):
        raise InputError("USAGE", "--plan, --inventory and --worker are loaded beside a SESSION; name one")
    if not _has_a_screen(arguments):
        from ctxladder_tui.commands import sessions

        return sessions.triage(arguments) if arguments.session is None else sessions.report(arguments)
    options = all_options(arguments)
    if arguments.session is None:
        from ctxladder_tui.screens.triage import TriageScreen

        return _run(lambda app: TriageScreen(options))
    from ctxladder_tui.screens.loading import LoadingScreen

    opening = Opening(locate_session(arguments.session), options)
    return _run(lambda app: LoadingScreen(opening))


def demo(arguments: Namespace) -> int:
    from ctxladder_demo.scenarios import SCENARIOS

    scenario = SCENARIOS.get(arguments.name)
    if arguments.name is not None and scenario is None:
        raise InputError("NOT_FOUND", f"{arguments.name}: no such scenario; choose from {', '.join(SCENARIOS)}")
    if _has_a_screen(arguments):
        from ctxladder_tui.screens.demo import DemoScreen, staged

        return _run(lambda app: staged(scenario, app) if scenario else DemoScreen())
    if scenario is None:
        listed = [{"name": name, "description": each.sentence} for name, each in SCENARIOS.items()]
        emit(
            arguments.json,
            {"scenarios": listed},
            (f"{each['name']:<18}{each['description']}" for each in listed),
        )
        return 0
    from ctxladder_core.files.session_file import read_session
    from ctxladder_core.inspection import inspect_session, rescue_options

    with TemporaryDirectory(prefix="ctxladder-demo-") as folder:
        path, options = scenario.stage(Path(folder), now := datetime.now(UTC))
        conversation = read_session(path)
        report = inspect_session(conversation, rescue_options(conversation, options, now), now).report
    emit(arguments.json, report.to_json(), [scenario.sentence, "", *printed.report(report, now)])
    return 0


def _has_a_screen(arguments: Namespace) -> bool:
    return not arguments.json and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _run(first: Callable[[Ctxladder], Screen[None]]) -> int:
    from ctxladder_tui.app import Ctxladder

    # A worker that plans holds the interpreter for this long at a time, and a key press has to wait for it.
    sys.setswitchinterval(0.0005)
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
