"""The `spend` command, and its screen."""

import sys
from datetime import timedelta

import pytest

from ctxladder_tui.screens.exporting import ExportScreen
from ctxladder_tui.screens.spend import SpendScreen
from tests.support import work
from tests.support.screens import drive, press, shown, triage_app
from tests.support.sessions import NOW
from tests.support.spending import ago, busy_morning, long_day, saved


def test_the_command_keeps_its_contract(cli, home):
    session = busy_morning(home)
    found = cli("spend", "--since", "2026-01-01", "--json").json
    assert list(found["tokens"]) == ["input", "cacheWrite", "cacheRead", "output"]
    assert (found["requests"], found["coldReturns"], len(found["bySession"]), len(found["byProject"])) == (148, 3, 3, 3)
    assert sum(cause["weighted"] for cause in found["causes"]) == found["weighted"]
    printed = cli("spend", session.id[:8]).out
    assert (
        printed.startswith(session.id[:13])
        and "in 96 requests" in printed
        and "A limit was hit" in printed
        and "$" not in printed
    )
    assert "Nothing was spent" in cli("spend").out
    assert cli("spend", "nobody", "--json").code == "NOT_FOUND"


def test_here_counts_only_this_project(cli, home, project):
    busy_morning(home)
    saved(home, long_day("Here", str(project), turns=2))
    found = cli("spend", "--here", "--since", "2026-01-01", "--json").json
    assert (found["requests"], [each["name"] for each in found["byProject"]]) == (8, [str(project)])


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
def test_enter_opens_the_turn_to_shrink_at_or_the_one_in_the_chart(home, size):
    saved(home, long_day("[b]Fix[/b] it"))

    async def script(pilot):
        await press(pilot, "u")
        assert all(
            words in shown(pilot.app) for words in ("re-reading context", "Shrinking at turn 15", "▲", "[b]Fix[/b] it")
        )
        await press(pilot, "enter")
        assert "Turn 15, as it happened" in shown(pilot.app)
        await press(pilot, "escape", "right")
        assert "1 cold return" in shown(pilot.app)
        await press(pilot, "enter")
        assert "Turn 20, as it happened" in shown(pilot.app)
        await press(pilot, "escape", *["left"] * 4, "enter")
        assert "Turn 20, as" not in shown(pilot.app) and "as it happened" in shown(pilot.app)

    drive(triage_app(), script, size)


def test_an_empty_period_leads_to_a_longer_one_and_to_the_projects(home):
    saved(home, long_day(start=timedelta(days=3).total_seconds() / 60), 3_000)

    async def script(pilot):
        await press(pilot, "u", "right", "enter", "p", "p")
        assert isinstance(pilot.app.screen, SpendScreen) and "Nothing was spent" in shown(pilot.app)
        await press(pilot, "t", "t", "p")
        assert "96 requests" in shown(pilot.app) and "/home/dev/dispatch" in shown(pilot.app)
        await press(pilot, "h")
        assert "Nothing was spent" in shown(pilot.app)

    drive(triage_app(), script, (80, 24))


def test_r_offers_to_shrink_the_session_that_the_advice_is_about(home, project):
    saved(home, long_day(cwd=str(project)))

    async def script(pilot):
        await press(pilot, "u", "R")
        assert isinstance(pilot.app.screen, ExportScreen) and "Claude Code" in shown(pilot.app)

    drive(triage_app(), script)


def test_an_empty_answer_says_what_was_asked(cli, home, project):
    (session := long_day()).hit_limit(NOW)
    saved(home, session).write_bytes(b"".join(session.lines(NOW)) + b"torn\n")
    assert "no request of its own in that time" in cli("spend", session.id, "--since", "1h").out
    assert cli("spend", "--here", "--since", "all").out.splitlines()[1:] == []
    assert "A limit was hit" in cli("spend", "--since", ago(1)).out


def test_with_nothing_to_save_it_says_where_to_look(cli, home, project):
    session = work.begin(home, project, "claude")
    assert f"`ctxladder {session.stem}`" in " ".join(cli("spend").out.split())


def two_agents(home, project, *events):
    work.begin(home, project, "claude", *events, title="Mend the queue")
    work.begin(home, project, "codex", title="Port the importer")


def test_the_answer_is_of_the_agent_that_hit_its_limit_and_names_the_others(cli, home, project):
    two_agents(home, project, work.out)
    said = cli("spend").out
    assert "Claude Code hit its limit" in said and "Port the importer" not in said and "--provider codex" in said
    whole, codex = cli("spend", "--json").json, cli("spend", "--provider", "Codex", "--json").json
    weights = {each["name"]: each["weighted"] for each in whole["byAgent"]}
    assert (whole["only"], codex["only"], codex["weighted"]) == (None, "codex", weights["codex"])
    assert codex["others"] == [{"name": "claude", "weighted": pytest.approx(weights["claude"], abs=3)}]
    assert "Port the importer" in cli("spend", "--since", "5h").out
    assert "Nothing was spent by Pi" in cli("spend", "--provider", "pi").out
    assert cli("spend", "--provider", "codx", "--json").code == "BAD_OPTION"


def test_with_no_limit_the_answer_is_of_every_agent(cli, home, project):
    two_agents(home, project)
    said = cli("spend").out
    assert "Mend the queue" in said and "Port the importer" in said and "--provider" not in said


def test_the_screen_opens_on_the_agent_at_its_limit_and_c_goes_through_the_rest(home):
    busy_morning(home)

    async def script(pilot):
        seen = []
        for key in "uccc":
            await press(pilot, key)
            seen.append(tuple(title in shown(pilot.app) for title in ("Fix the retry queue", "Port the importer")))
        assert seen == [(True, False), (False, True), (True, True), (True, False)]

    drive(triage_app(), script, (80, 24))


def test_the_answer_fits_a_small_terminal(cli, home, monkeypatch):
    busy_morning(home)
    for number in range(9):
        saved(home, long_day(f"Chore {number}", turns=2))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "24")
    lines = cli("spend", "--since", "all").out.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80 and any("of 12; --json" in each for each in lines)
