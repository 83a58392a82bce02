"""`ctxladder demo`: the bundled scenarios."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ctxladder_core.facade.basics import InputError
from ctxladder_tui.cli.output import emit
from ctxladder_tui.cli.printed import reports as printed
from ctxladder_tui.cli.terminal import has_a_screen, run_app

if TYPE_CHECKING:
    from ctxladder_demo.scenarios import Scenario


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
        listed = [
            {"name": name, "description": each.sentence, "group": each.group, "result": each.result}
            for name, each in SCENARIOS.items()
        ]
        emit(arguments.json, {"scenarios": listed}, _by_group(SCENARIOS.values()))
        return 0
    from ctxladder_demo.home import at_home_in

    with TemporaryDirectory(prefix="ctxladder-demo-") as folder, at_home_in(Path(folder)):
        report = scenario.inspect(Path(folder), now := datetime.now(UTC)).report
    emit(arguments.json, report.to_json(), [scenario.sentence, "", *printed.report(report, now)])
    return 0


def _by_group(scenarios: Iterable[Scenario]) -> Iterator[str]:
    for group, members in groupby(scenarios, lambda each: each.group):
        yield group
        yield from (f"  {each.name:<19}{each.result:<36}{each.sentence}" for each in members)
