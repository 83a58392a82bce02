import os

import pytest

from ctxladder_core import list_sessions
from ctxladder_demo.scenarios import SCENARIOS, Group
from ctxladder_tui.widgets.rows import Rows
from tests.support.machine import install, populate
from tests.support.screens import demo_app, drive, press, shown, story_app, triage_app
from tests.support.sessions import NOW, chat

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
def test_a_scenario_shows_what_it_is_listed_under(tmp_path, scenario):
    inspection = scenario.inspect(tmp_path, NOW)
    report, review = inspection.report, inspection.review
    results = {
        Group.OUTCOME: [report.context.kind],
        Group.GATE: [report.gate.state],
        Group.PLAN: [review and (review.error.code if review.error else review.validated.status)],
        Group.FINDING: [finding.code for finding in report.findings],
    }
    assert scenario.result in results[scenario.group]


@pytest.mark.parametrize("name", ["quota-out", "healthy"])
def test_a_demo_does_not_depend_on_the_agents_of_this_machine(cli, home, name):
    def judged():
        report = cli("demo", name, "--json").json
        return report["context"], report["findings"]

    alone, environment = judged(), dict(os.environ)
    (spent := chat("codex")).hit_limit(NOW.replace(year=2099))
    install(home, spent, NOW.replace(year=2099))
    (home / ".codex/config.toml").write_text('model = "gpt-5.2"\nmodel_context_window = 50000\n')
    assert judged() == alone
    assert dict(os.environ) == environment


def test_the_demo_adds_nothing_to_the_home_and_triage_comes_back_as_it_was(home):
    populate(home)
    list_sessions(NOW)  # Triage keeps its index.
    files = set(home.rglob("*"))

    async def script(pilot):
        await press(pilot, "d", "g", "enter", "e", "y")
        assert "This is a demo" in shown(pilot.app)
        await press(pilot, "escape", "escape", "escape", "escape")
        assert "6 sessions" in shown(pilot.app)

    assert len(drive(triage_app(), script).exports) == 1
    assert set(home.rglob("*")) == files


def test_one_key_goes_to_the_next_scenario_and_the_list_follows():
    async def script(pilot):
        await press(pilot, "enter", "greater_than_sign")
        assert SCENARIOS["healthy"].sentence in shown(pilot.app)
        await press(pilot, "escape")
        assert pilot.app.screen.query_one(Rows).current.name == "healthy"

    drive(demo_app(), script)


def test_the_story_goes_to_the_other_agent_and_home_and_starts_neither(home, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", None)
    scenes = [
        "Out of quota until",
        "The work moves to Codex.",
        "cut long output",
        "> Renew the lease while a post is running.",
        "You've hit your usage limit.",
        "The work goes home to Claude Code.",
        "Meanwhile Codex went on with it",
        "ctxladder spend",
    ]

    async def script(pilot):
        for told in scenes:
            assert told in shown(pilot.app) and "…" not in shown(pilot.app)
            await press(pilot, "enter")
        await press(pilot, "g")
        assert "Planner outcome" in shown(pilot.app)

    app = drive(story_app(), script, (80, 24))
    assert (app.departure, app.exports, list(home.iterdir())) == (None, [], [])
