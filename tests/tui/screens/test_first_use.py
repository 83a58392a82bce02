"""What someone with no manual has to be told, in the same words everywhere."""

import re

import pytest
from textual import events

from ctxladder_demo.scenarios import SCENARIOS
from ctxladder_tui.cli.arguments import parse_arguments
from ctxladder_tui.screens.export_words import before
from ctxladder_tui.widgets.drawing import block
from tests.support import work
from tests.support.faults import FAULTY
from tests.support.machine import populate
from tests.support.screens import drive, press, session_app, settle, shown, triage_app
from tests.support.sessions import EARLIER, NOW, chat, export, inspect, story


def test_a_short_branch_is_said_first_with_the_flag_that_leaves_it(cli):
    path = FAULTY["stale-branch"]
    head, _, advice = cli("report", path).out.splitlines()[:3]
    flag, status = advice.split("`")[1], cli("status", path).out
    assert head.startswith("On a short branch") and "short branch" in status and flag in status
    assert cli("report", path, *flag.split()).out.startswith("All is well")


def test_keys_lead_to_the_findings_and_to_the_longer_branch():
    async def script(pilot):
        assert "Press B" in shown(pilot.app) and re.search(r"F \d findings?", shown(pilot.app))
        await press(pilot, "F")
        assert "ABANDONED_BRANCH" in shown(pilot.app) and "--leaf" in shown(pilot.app)
        await press(pilot, "escape", "B")
        assert "All is well" in shown(pilot.app) and pilot.app.screen.view.report.history.turns == 6

    drive(session_app(FAULTY["stale-branch"]), script, (80, 24))


def test_status_and_report_agree_on_a_window_that_is_filling_up(cli, tmp_path):
    session = chat("codex")
    session.prompt("Read it all.")
    session.run("cat log", "word " * 75_000)
    session.say("Done.")
    path = session.save(tmp_path, EARLIER)
    head, _, advice = cli("report", path).out.splitlines()[:3]
    status = cli("status", path).out
    assert head.startswith("Filling up") and "filling up" in status and advice in status


def test_a_missing_project_is_found_before_an_export_that_needs_one(tmp_path):
    def is_missing(inspection):
        return "PROJECT_MISSING" in [finding.code for finding in inspection.report.findings]

    session = chat("claude", cwd=str(tmp_path / "gone"))
    assert is_missing(inspect(session, tmp_path))
    assert not is_missing(inspect(session, tmp_path, cwd=str(tmp_path)))
    assert not is_missing(inspect(session, tmp_path, to="markdown"))
    assert not is_missing(SCENARIOS["healthy"].inspect(tmp_path, NOW))


@pytest.mark.parametrize(("policy", "keeps_all"), [("careful", True), ("classic", False)])
def test_the_export_dialog_says_what_becomes_of_the_prompts(tmp_path, policy, keeps_all):
    session = chat("claude")
    for turn in range(30):
        session.prompt(f"Step {turn}: take the next of the queues, and do to it what you did to the last.")
        session.say("word " * 200)
    said = block(before(inspect(session, tmp_path, budget=2_500, policy=policy), (), 76)).plain
    kept, of = re.search(r"keeps (\d+) of your (\d+) prompts", said).groups()
    assert (kept == of, "drop oldest work" in said, "oldest turns" in said) == (keeps_all, True, False)


def test_the_export_dialog_lists_as_taken_out_only_what_is(tmp_path):
    session = story("claude")
    session.finish(session.call("Bash", command="ls", description="List the files. " * 60), "a.py")
    session.say("Done.")
    inspection = inspect(session, tmp_path, to="pi", budget=20_000)
    (translation,) = (step for step in inspection.report.context.steps if step.rung == "translate-calls")
    said = block(before(inspection, (), 76)).plain
    assert translation.saved_tokens > 0 and "cut long output" in said and "translate" not in said


def test_a_burst_of_keys_sets_the_budget_and_the_dialog_tells_of_the_marks(tmp_path):
    async def script(pilot):
        await press(pilot, "b")
        for key in ("9", "ctrl+u", "3", "0", "k", "enter"):
            pilot.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await settle(pilot)
        assert pilot.app.screen.view.report.context.budget_tokens == 30_000
        await press(pilot, "3", "space", "e")
        assert "Your marks: the plan keeps 1 unit" in shown(pilot.app)

    drive(session_app(chat("claude").save(tmp_path, EARLIER)), script)


def test_a_mistyped_command_gets_a_suggestion(cli):
    assert "did you mean `ctxladder report`?" in cli("repot").err


def test_a_query_may_stand_around_a_flag(cli):
    assert parse_arguments(["search", "foo", "--limit", "3", "bar"]).query == ["foo", "bar"]
    assert cli("search", "foo", "--limt", "3").status == 2


def test_every_footer_is_whole_at_80_columns_and_names_the_way_back(home):
    populate(home)

    async def script(pilot):
        await press(pilot, "enter")
        for tab in "12345":
            await press(pilot, tab)
            assert "esc back ? help q quit" in shown(pilot.app), tab

    drive(triage_app(), script, (80, 24))


def test_an_exported_session_promises_no_second_export(home, project):
    source = work.begin(home, project, "claude", work.out)
    export(source, to="codex")

    async def script(pilot):
        await press(pilot)
        assert "The work goes on in its export" in shown(pilot.app) and "if exported to" in shown(pilot.app)

    drive(session_app(source), script, (120, 24))
