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
    assert f"`ctxladder {session.stem[:13]}`" in " ".join(cli("spend").out.split())


def test_with_nothing_to_save_enter_shows_what_filled_the_session(home):
    saved(home, long_day(turns=2))

    async def script(pilot):
        await press(pilot, "u")
        assert "what filled the costliest session, press Enter" in shown(pilot.app)
        await press(pilot, "enter")
        assert "What fills it" in shown(pilot.app)

    drive(triage_app(), script, (80, 24))


def two_agents(home, project, *events):
    work.begin(home, project, "claude", *events, title="Mend the queue")
    work.begin(home, project, "codex", title="Port the importer")


def test_the_answer_is_of_the_agent_that_hit_its_limit_and_names_the_others(cli, home, project):
    two_agents(home, project, work.out)
    said = cli("spend").out
    assert "Claude Code is out of quota" in said and "Port the importer" not in said and "--provider codex" in said
    whole, codex = cli("spend", "--json").json, cli("spend", "--provider", "Codex", "--json").json
    weights = {each["name"]: each["weighted"] for each in whole["byAgent"]}
    assert (whole["only"], codex["only"], codex["weighted"]) == (None, "codex", weights["codex"])
    assert codex["others"] == [{"name": "claude", "weighted": pytest.approx(weights["claude"], abs=3)}]
    assert "Port the importer" in cli("spend", "--since", "5h").out
    assert "Nothing was spent by Pi" in cli("spend", "--provider", "pi").out
    assert [cli("spend", "--provider", name, "--json").code for name in ("codx", "")] == ["BAD_OPTION"] * 2
    assert cli("spend", "last", "--provider", "codex", "--json").code == "USAGE"


@pytest.mark.parametrize(
    ("claude", "codex", "heading"),
    [
        ((work.out, 10), (work.out, 30), "Claude Code is out of quota"),
        ((work.out, 30), (work.out, 10), "Codex is out of quota"),
        ((work.back, 10), (work.out, 30), "Codex is out of quota"),
        ((work.back, 10), (work.fine, 30), "~"),
        ((work.out_for(500_000), 3_000), (work.fine, 30), "Claude Code is out of quota"),
        ((work.error("Credit balance is too low"), 3_000), (work.fine, 30), "~"),
    ],
)
def test_it_follows_the_latest_limit_that_still_holds(cli, home, project, claude, codex, heading):
    for agent, (event, minutes) in {"claude": claude, "codex": codex}.items():
        work.begin(home, project, agent, event, minutes=minutes)
    assert next(each for each in cli("spend").out.splitlines() if "weighted" in each).startswith(heading)


def test_a_limit_from_another_project_holds_here_and_anothers_long_period_blurs_no_time(cli, home, project):
    work.begin(home, project, "codex", work.out_for(200_000), minutes=100)
    work.begin(home, project, "claude", minutes=40)
    work.begin(home, home / "elsewhere", "claude", work.out, title="Elsewhere")
    assert "Claude Code is out of quota" in cli("spend", "--here").out
    assert cli("spend", "--provider", "claude", "--json").json["sliceSeconds"] <= 120


def test_projects_of_one_name_are_told_apart_and_the_rest_is_counted(cli, home):
    for turns, cwd in enumerate(("/e", "/d", "/c", "/b/api", "/a/api"), 1):
        saved(home, long_day(cwd, cwd, turns=turns))
    said = " ".join(cli("spend", "--since", "all").out.split())
    assert all(words in said for words in ("Projects /a/api: ", "· /b/api: ", "· c: ", "· 1 more"))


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
        await press(pilot, "escape", "c", "c", "u")
        assert "Port the importer" in shown(pilot.app) and "Not counted here: claude" in shown(pilot.app)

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
    monkeypatch.setenv("LINES", "14")
    assert any("weighted tokens" in each for each in cli("spend", "--since", "all").out.splitlines()[-13:])
