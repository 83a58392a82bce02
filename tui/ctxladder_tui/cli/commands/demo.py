"""`ctxladder demo`: the bundled scenarios."""

from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from ctxladder_core.facade.basics import InputError
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import reports as printed
from ctxladder_tui.cli.terminal import has_a_screen, run_app


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="one scenario; leave it out to choose")


def run(arguments: Namespace) -> int:
    from ctxladder_demo.scenarios import SCENARIOS

    scenario = SCENARIOS.get(arguments.name)
    if arguments.name is not None and scenario is None:
        raise InputError("NOT_FOUND", f"{arguments.name}: no such scenario; choose from {', '.join(SCENARIOS)}")
    if has_a_screen(arguments):
        from ctxladder_tui.screens.demo import DemoScreen, staged

        return run_app(lambda app: staged(scenario, app) if scenario else DemoScreen())
    if scenario is None:
        listed = [{"name": name, "description": each.sentence} for name, each in SCENARIOS.items()]
        emit(
            arguments.json,
            {"scenarios": listed},
            (f"{each['name']:<18}{each['description']}" for each in listed),
        )
        return 0
    from ctxladder_core.facade.reports import inspect_session, rescue_options
    from ctxladder_core.facade.sessions import read_session

    with TemporaryDirectory(prefix="ctxladder-demo-") as folder:
        path, options = scenario.stage(Path(folder), now := datetime.now(UTC))
        conversation = read_session(path)
        report = inspect_session(conversation, rescue_options(conversation, options, now), now).report
    emit(arguments.json, report.to_json(), [scenario.sentence, "", *printed.report(report, now)])
    return 0
