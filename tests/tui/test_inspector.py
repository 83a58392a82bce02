import asyncio
from datetime import timedelta
from pathlib import Path

import pytest
from textual.events import Key

from ctxladder_core import parse_inventory, read_session
from ctxladder_demo.story import TURNS, tell
from ctxladder_tui.widgets.page import Page
from ctxladder_tui.widgets.rows import Rows
from tests.support.machine import install, populate
from tests.support.screens import demo_app, drive, press, session_app, settle, shown, triage_app, until
from tests.support.sessions import EARLIER, FIXTURES, NOW, chat, hostile, story


def report(pilot):
    return pilot.app.screen.view.inspection.report


def units(pilot):
    return pilot.app.screen.query_one("#units", Rows)


@pytest.fixture
def source(tmp_path):
    return story("claude").save(tmp_path, EARLIER)


def test_target_budget_and_policy_change_live():
    async def script(pilot):
        assert report(pilot).context.target == "codex", "with the quota out, the other client is the target"
        await press(pilot, "2", "minus", "t", "p")
        context = report(pilot).context
        assert (context.target, context.budget_tokens, context.policy) == ("claude", 30_000, "classic")
        assert "○ careful shrunk" in shown(pilot.app)
        await press(pilot, "b", "x", "enter")
        assert "is not a number of tokens" in shown(pilot.app)
        await press(pilot, "backspace", "1", "m", "enter")
        assert report(pilot).context.kind == "ready"

    drive(demo_app("quota-out"), script)


def test_the_ladder_shows_each_change_before_and_after():
    async def script(pilot):
        await press(pilot, "2", "down", "down")
        before, after = pilot.app.screen.query("LadderTab Page").results(Page)
        assert "posted" in " ".join(before.lines) and after.lines[0].startswith("[ctxladder cut")
        await press(pilot, "left", "left", "left")
        assert "Clear output that a later call shows again." in shown(pilot.app)
        await pilot.click("#steps", offset=(5, 0))
        await settle(pilot)
        assert "unshrunk" in shown(pilot.app) and before.lines == [""]
        await pilot.click("#tabs", offset=(40, 0))
        await settle(pilot)
        assert "verifier ✓ accepts it" in shown(pilot.app)

    drive(demo_app("quota-out"), script)


def test_export_asks_first_and_ends_with_the_resume_command(source, home):
    async def script(pilot):
        await press(pilot, "e")
        assert "Removed, and kept for" in shown(pilot.app) and "reasoning" in shown(pilot.app)
        await press(pilot, "escape")
        assert list(home.iterdir()) == []
        await pilot.press("t", "e")  # The dialog waits for the plan that the first key asked for.
        await press(pilot, "y", "y")
        (exported,) = pilot.app.exports
        assert exported.resume_command == f"codex resume {exported.session_id}" in shown(pilot.app)
        assert read_session(exported.path).provider == "codex"

    drive(session_app(source, budget=20_000), script)


@pytest.mark.parametrize(
    ("name", "words", "exports"),
    [("open-call", "I have checked", 1), ("giant-turn", "cannot be exported", 0)],
)
def test_a_confirmation_lifts_only_what_the_operator_can_vouch_for(home, name, words, exports):
    async def script(pilot):
        await press(pilot, "e")
        assert words in shown(pilot.app)
        await press(pilot, "y")

    assert len(drive(demo_app(name), script).exports) == exports
    assert not (home / ".claude").exists(), "a demo adds to nobody's sessions"


def test_marks_move_the_total_and_are_saved_and_loaded_as_a_plan(cli, source):
    async def script(pilot):
        await press(pilot, "3", "s", "x")
        largest = units(pilot).current
        assert report(pilot).context.tokens_after < report(pilot).context.tokens_before - largest.tokens * 0.9
        assert "AUTHORIZED_POTENTIALLY_SUFFICIENT" in shown(pilot.app)
        await press(pilot, "w", "enter", "u")
        assert report(pilot).context.kind == "ready"
        await press(pilot, "o", "enter")
        assert "● externalize" in shown(pilot.app) and report(pilot).context.kind == "shrunk"
        await press(pilot, "f", "G", "d")
        assert "✗ evict" in shown(pilot.app) and "PROTECTED_UNIT: a protected unit can only be kept" in shown(pilot.app)
        assert report(pilot).export.code == "PLAN_REJECTED"
        await press(pilot, "d")
        assert report(pilot).export.allowed

    drive(session_app(source, budget=10**6), script)
    assert cli("plan", "check", "plan.json", "--inventory", source).status == 0


def test_saving_marks_never_replaces_another_kind_of_file(source):
    Path("plan.json").write_text("my notes")

    async def script(pilot):
        await press(pilot, "3", "space", "w", "enter")
        assert "already exists" in shown(pilot.app)

    drive(session_app(source), script)
    assert Path("plan.json").read_text() == "my notes"


def test_search_reads_whole_bodies_and_the_reader_shows_them(source):
    async def script(pilot):
        await press(pilot, "3", "slash", *"ASSERT 2 == 1", "enter")
        assert [unit.kind for unit in units(pilot).items] == ["ERROR"]
        await press(pilot, "enter", "G")
        assert "1 failed, 112 passed" in shown(pilot.app)

    drive(session_app(source), script)


def test_an_inventory_and_a_plan_from_files_are_shown_with_their_stages(source):
    async def script(pilot):
        assert len(units(pilot).items) == 7 and "Do not change the schema." in shown(pilot.app)
        assert [stage.passed for stage in report(pilot).plan_stages] == [True, True, True, False]

    inventory = parse_inventory((FIXTURES / "plans/inventory.json").read_bytes())
    plan = (FIXTURES / "plans/invalid/protected-unit.json").read_bytes()
    drive(session_app(source, inventory=inventory, plan=plan), script)


def test_as_the_file_grows_marks_and_the_cursor_stay_and_a_plan_file_goes_stale(tmp_path):
    session = story("codex", slice(2))
    path = session.save(tmp_path, EARLIER)

    async def grow(pilot):
        known, turns = len(session.records), report(pilot).history.turns
        tell(session, slice(1))
        with path.open("ab") as file:
            file.writelines(session.lines(NOW + timedelta(hours=turns))[known:])
        await until(pilot, lambda: report(pilot).history.turns > turns)
        await settle(pilot)

    async def script(pilot):
        await press(pilot, "3", "down", "down", "down", "x", "w", "enter")
        unit, count = units(pilot).current, len(units(pilot).items)
        await grow(pilot)
        assert units(pilot).current.id == unit.id and len(units(pilot).items) > count
        assert report(pilot).export.allowed and pilot.app.screen.view.fate(unit) == "moved"
        await press(pilot, "w", "enter", "o", "enter")
        await grow(pilot)
        assert report(pilot).export.code == "STALE_INVENTORY"

    drive(session_app(path), script)


def test_a_busy_session_turns_safe_without_a_key_press(tmp_path):
    session = chat("claude")
    session.run("true", "")

    async def script(pilot):
        assert "A turn may still be running" in shown(pilot.app)
        pilot.app.screen._bench._clock = pilot.app.clock = lambda: NOW + timedelta(minutes=2)
        await until(pilot, lambda: "Ready to export" in shown(pilot.app))

    drive(session_app(session.save(tmp_path, NOW)), script)


def test_a_file_that_vanishes_is_reported_and_its_verdict_marked(source):
    async def script(pilot):
        source.unlink()
        await until(pilot, lambda: "not up to date" in shown(pilot.app))

    drive(session_app(source), script)


def test_a_file_that_cannot_be_opened_ends_the_app_with_its_error(tmp_path):
    async def run(app):
        async with app.run_test() as pilot:
            await until(pilot, lambda: app.return_value)

    asyncio.run(run(app := session_app(tmp_path / "missing.jsonl")))
    assert app.return_value.code == "NOT_FOUND"


def test_text_stays_text_on_every_screen(home):
    install(home, hostile(), EARLIER)

    async def script(pilot):
        for keys in ((), ("enter",), ("2",), ("enter",), ("escape", "3", "G"), ("4",), ("e",), ("y",)):
            await press(pilot, *keys)
            assert not set(shown(pilot.app)) & set("\x1b\x07\x9b\u202e")
            assert "[/bold][@click" in shown(pilot.app) or keys == ("enter",)

    drive(triage_app(), script)


def test_help_lists_the_keys_of_the_screen_and_its_tabs():
    async def script(pilot):
        await press(pilot, "question_mark")
        assert all(word in shown(pilot.app) for word in ("Switch the client", "externalize", "Step through"))

    drive(demo_app("healthy"), script, (120, 60))


@pytest.mark.parametrize("size", [(20, 6), (250, 80)])
def test_any_size_of_terminal_works(size):
    async def script(pilot):
        await press(pilot, "enter", "2", "3", "4", "e", "escape", "escape")
        assert "▸ quota-out" in shown(pilot.app)

    drive(demo_app(), script, size)


def test_triage_filters_opens_comes_back_and_follows(home):
    sessions = populate(home)

    async def script(pilot):
        rows = pilot.app.screen.query_one(Rows)
        await press(pilot, "slash", *"ledger", "enter")
        assert len(rows.items) == 2
        await press(pilot, "c", "enter")
        assert report(pilot).session.id == sessions[-1].id
        await press(pilot, "escape", "h")
        assert "No session passes the filters" in shown(pilot.app)
        await press(pilot, "escape", "G")
        (newcomer := story("codex", slice(1))).hit_limit(NOW)
        install(home, newcomer, NOW)
        await until(pilot, lambda: len(rows.items) == 7)
        assert rows.current.session.id == sessions[-1].id
        assert TURNS[0][0][:20] in shown(pilot.app)

    drive(triage_app(), script)


def test_with_no_sessions_triage_offers_the_demo():
    async def script(pilot):
        assert "No sessions found" in shown(pilot.app)
        await press(pilot, "d", "enter")
        assert "QUOTA OUT" in shown(pilot.app)

    drive(triage_app(), script)


def test_keys_typed_ahead_reach_the_dialog_that_they_were_for(source):
    async def script(pilot):
        for key, character in [("3", "3"), ("slash", "/"), *((letter, letter) for letter in "every"), ("enter", None)]:
            pilot.app.post_message(Key(key, character))
        await until(pilot, lambda: 'with "every"' in shown(pilot.app))

    assert drive(session_app(source), script).exports == []
