"""The commands that open a screen: `ctxladder [SESSION]` and `demo`. Without a terminal they print instead."""

from __future__ import annotations

import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.text import did_you_mean
from ctxladder_core.usecases.project import locate_session
from ctxladder_tui import importing, phrases
from ctxladder_tui.cli import printed
from ctxladder_tui.cli.arguments import run_command
from ctxladder_tui.cli.flags import SESSION_HELP, add_inspection_flags, all_options
from ctxladder_tui.cli.printed import emit, has_a_screen, say
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.launching import KILLED_BY, become, handling

if TYPE_CHECKING:
    from textual.screen import Screen

    from ctxladder_core.base.errors import CtxladderError
    from ctxladder_demo.scenarios import Scenario
    from ctxladder_tui.app import Ctxladder


def run_app(machine: Machine, first: Callable[[Ctxladder], Screen[None]]) -> int:
    import asyncio

    from ctxladder_tui.app import Ctxladder

    app = Ctxladder(first, machine)

    async def run() -> CtxladderError | None:
        def leave(number: int, frame: object) -> None:
            signal.signal(number, signal.SIG_DFL)  # A second one ends the process, whatever it is doing.
            loop.call_soon_threadsafe(app.exit, None, KILLED_BY + number)

        loop = asyncio.get_running_loop()
        with handling((signal.SIGTERM, signal.SIGINT), leave):
            return await app.run_async()

    try:
        # Unlike App.run, this waits for the workers' threads: an export may be past the point of no return.
        error = asyncio.run(run())
    finally:
        app.tidy_up()
        _print_exports(app)
    if error:
        raise error
    if app.departure and not app.return_code:
        say(printed.in_paragraphs(phrases.going(*app.departure)))
        become(app.departure[0], machine)
    return run_command(["setup"], machine) if app.wants_setup and not app.return_code else app.return_code or 0


def _print_exports(app: Ctxladder) -> None:
    started = app.departure[0].session_id if app.departure else None
    for exported in (each for each in app.exports if each.session_id != started):
        from ctxladder_tui.cli.printed import resume
        from ctxladder_tui.screens.export_words import FROM_THE_DEMO

        say([f"Wrote {exported.path}", *([FROM_THE_DEMO] if app.is_from_the_demo(exported) else []), *resume(exported)])


def add_inspect_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", metavar="SESSION", help=SESSION_HELP)
    add_inspection_flags(parser)
    parser.set_defaults(search="", provider=None, here=False, all=False)


def run_inspect(arguments: Namespace) -> int:
    if arguments.session is None and (arguments.plan or arguments.inventory or arguments.worker or arguments.leaf):
        raise InputError("USAGE", "--plan, --inventory, --worker and --leaf belong to a SESSION; name one")
    if not has_a_screen(arguments):
        from ctxladder_tui.cli.sessions import run_list, run_report

        return run_list(arguments) if arguments.session is None else run_report(arguments)
    options = all_options(arguments)
    if arguments.session is None:
        with importing():
            from ctxladder_core.usecases.setup import is_due_to_be_offered
            from ctxladder_tui.screens.triage import TriageScreen

        return run_app(arguments.machine, lambda app: TriageScreen(options, is_due_to_be_offered(app.machine)))
    with importing():
        from ctxladder_tui.screens.loading import LoadingScreen

    request = OpenRequest(locate_session(arguments.session, machine=arguments.machine), options, arguments.machine)
    return run_app(arguments.machine, lambda app: LoadingScreen(request))


def add_demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", metavar="NAME", help="one scenario of the gallery; leave it out for the story"
    )


def run_demo(arguments: Namespace) -> int:
    from ctxladder_demo.scenarios import SCENARIOS

    scenario = SCENARIOS.get((arguments.name or "").strip().lower())
    if arguments.name is not None and scenario is None:
        advice = did_you_mean(arguments.name, SCENARIOS) or f"; choose from {', '.join(SCENARIOS)}"
        raise InputError("NOT_FOUND", f"{arguments.name}: no such scenario{advice}")
    if has_a_screen(arguments):
        from ctxladder_tui.screens.demo import DemoScreen
        from ctxladder_tui.screens.gallery import staged

        return run_app(arguments.machine, lambda app: staged(scenario, app) if scenario else DemoScreen())
    if scenario is None:
        listed = [
            {"name": name, "description": each.sentence, "group": each.group, "result": each.result}
            for name, each in SCENARIOS.items()
        ]
        emit(arguments.json, {"scenarios": listed}, _by_group(SCENARIOS.values()))
        return 0
    with TemporaryDirectory(prefix="ctxladder-demo-") as folder:
        inspection = scenario.inspect(Path(folder), now := datetime.now(UTC))
        emit(arguments.json, inspection.report, [scenario.sentence, "", *printed.report(inspection, now)])
    return 0


def _by_group(scenarios: Iterable[Scenario]) -> Iterator[str]:
    for group, members in groupby(scenarios, lambda each: each.group):
        yield group
        yield from (f"  {each.name:<19}{each.result:<36}{each.sentence}" for each in members)
