import asyncio
import threading
import weakref
from datetime import timedelta
from pathlib import Path

import pytest
from textual.events import Key

from ctxladder_core import parse_inventory
from ctxladder_core.usecases import workbench
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.targets import offered_targets
from ctxladder_demo.story import tell
from ctxladder_tui import free_closed_sessions
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.inspector.ladder import BudgetSlider
from ctxladder_tui.inspector.screen import InspectorScreen
from ctxladder_tui.phrases import provenance
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.widgets.drawing import plain
from ctxladder_tui.widgets.panels import Page
from ctxladder_tui.widgets.rows import Rows
from tests.support.home import here
from tests.support.machine import install
from tests.support.screens import demo_app, drive, press, session_app, settle, shown, triage_app, until
from tests.support.sessions import EARLIER, FIXTURES, NOW, chat, export, hostile, story

pytestmark = pytest.mark.slow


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
        targets = offered_targets(pilot.app.screen.view.inspection.source.status, SessionIndex(here()))
        await press(pilot, "2", "minus", "t", "p")
        context = report(pilot).context
        assert (context.target, context.budget_tokens, context.policy) == (targets[1], 30_000, "classic")
        assert "○ careful shrunk" in shown(pilot.app)
        await press(pilot, "b", "x", "enter")
        assert "is not a number of tokens" in shown(pilot.app)
        await press(pilot, "backspace", "1", "m", "enter")
        assert report(pilot).context.kind == "ready"

    drive(demo_app("quota-out"), script)


def test_the_ladder_shows_each_change_as_a_diff(source):
    async def script(pilot):
        await press(pilot, "2", "b", *"20k", "enter")
        rungs = pilot.app.screen.query_one("#steps", Rows)
        lines = [plain(row) for row in pilot.app.screen.query_one("#diff", Page).lines]
        assert any(row.startswith("+ [ctxladder") for row in lines) and any(row.startswith("- ") for row in lines)
        await press(pilot, "left")
        assert report(pilot).context.steps[rungs.current - 1].purpose[:40] in shown(pilot.app)
        await pilot.click("#steps", offset=(5, 0))
        await settle(pilot)
        assert "The largest entries" in shown(pilot.app)

    drive(session_app(source), script)


def test_the_budget_can_be_dragged(source):
    async def script(pilot):
        await pilot.click("#--content-tab-ladder")
        await settle(pilot)
        await pilot.mouse_down(BudgetSlider, offset=(50, 0))
        await settle(pilot)
        halfway = report(pilot).context.budget_tokens
        await pilot.hover(BudgetSlider, offset=(20, 0))
        await pilot.mouse_up(BudgetSlider, offset=(20, 0))
        await pilot.hover(BudgetSlider, offset=(70, 0))
        await settle(pilot)
        context = report(pilot).context
        assert context.budget_tokens < halfway / 5 and context.kind == "shrunk"

    drive(session_app(source), script)


def test_a_share_opens_on_its_entries_and_an_entry_in_the_conversation(source):
    async def script(pilot):
        await press(pilot, "right", "enter")
        shares = pilot.app.screen.focused
        assert sum(tokens for _, tokens in shares.items) == report(pilot).breakdown.by_command[0].tokens
        largest, _ = shares.current
        await press(pilot, "enter")
        assert largest in pilot.app.screen.focused.current.entries and "as it happened" in shown(pilot.app)
        await press(pilot, "1", "escape")
        assert shares.items == report(pilot).breakdown.by_command

    drive(session_app(source), script, (80, 24))


@pytest.mark.parametrize("size", [(80, 24), (120, 40), (160, 50)])
def test_the_overview_cuts_none_of_its_own_labels_and_goes_round_its_views(source, size):
    async def script(pilot):
        shares = pilot.app.screen.focused
        assert "tool output" in shown(pilot.app) and "…" not in shown(pilot.app).partition(" now ")[2]
        await press(pilot, "left")
        assert shares.items == pilot.app.screen.view.jumps() and "▲" in shown(pilot.app)
        await press(pilot, "enter", "x", "left")
        assert shares.items == report(pilot).breakdown.by_turn and not pilot.app.screen.view.marks
        assert "▲" not in shown(pilot.app)

    drive(session_app(source), script, size)


def test_the_inventory_says_what_a_unit_is(source):
    async def script(pilot):
        await press(pilot, "3", "down")
        assert "A reply of the model's (REASONING, DERIVED)" in shown(pilot.app)

    drive(session_app(source), script)


def test_a_tool_is_marked_at_once_and_undone(source):
    async def script(pilot):
        await press(pilot, "right", "x")
        context = report(pilot).context
        assert context.tokens_after < context.tokens_before / 2 and "● move out" in shown(pilot.app)
        assert "The plan moves out" in shown(pilot.app)
        await press(pilot, "u")
        assert report(pilot).context.kind == "ready" and "The plan" not in shown(pilot.app)

    drive(session_app(source, budget=10**6), script)


def test_a_mark_on_many_units_spares_the_protected(source):
    async def script(pilot):
        await press(pilot, "3", "f", "A", "d")
        assert report(pilot).export.allowed and report(pilot).context.prompts_kept == 1
        assert "It spares 1 unit" in shown(pilot.app)
        await press(pilot, "U", "v", "j", "j", "space")
        assert list(pilot.app.screen.view.marks) == [unit.id for unit in units(pilot).items[:3]]

    drive(session_app(source, budget=10**6), script)


def test_the_note_and_the_capsule_are_copied_and_saved(cli):
    async def script(pilot):
        await press(pilot, "4", "y")
        assert pilot.app.clipboard == report(pilot).hand_over
        await press(pilot, "right", "s", "enter", "s", "enter")
        assert "already exists" in shown(pilot.app)

    drive(demo_app("quota-out"), script)
    assert cli("capsule", "verify", "capsule.json").status == 0


def test_a_refused_request_is_said_first(cli):
    path = FIXTURES / "faults/ciphertext-refused.jsonl"

    async def script(pilot):
        assert "Last request refused: ciphertext" in shown(pilot.app) and "Why it stopped" in shown(pilot.app)

    drive(session_app(path), script, (80, 24))
    assert cli("report", path).out.startswith("Last request refused: ciphertext")


def test_marks_move_the_total_and_are_saved_and_loaded_as_a_plan(cli, source):
    async def script(pilot):
        await press(pilot, "3", "s", "x")
        largest = units(pilot).current
        assert report(pilot).context.tokens_after < report(pilot).context.tokens_before - largest.tokens * 0.9
        assert "AUTHORIZED_POTENTIALLY_SUFFICIENT" in shown(pilot.app)
        await press(pilot, "w", "enter", "U")
        assert report(pilot).context.kind == "ready"
        await press(pilot, "o", "enter")
        assert "● move out" in shown(pilot.app) and report(pilot).context.kind == "shrunk"
        await press(pilot, "f", "G", "d")
        assert "✗ remove" in shown(pilot.app) and "can only be kept (PROTECTED_UNIT)" in shown(pilot.app)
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
        assert report(pilot).export.allowed and pilot.app.screen.view.fate_of_unit(unit) == "moved"
        await press(pilot, "w", "enter", "o", "enter")
        await grow(pilot)
        assert report(pilot).export.code == "STALE_INVENTORY"

    drive(session_app(path), script)


def test_a_busy_session_turns_safe_without_a_key_press(tmp_path):
    session = chat("claude")
    session.run("true", "")

    async def script(pilot):
        assert "No answer yet" in shown(pilot.app)
        pilot.app.screen._bench._clock = pilot.app.clock = lambda: NOW + timedelta(minutes=2)
        await until(pilot, lambda: "Stopped without an answer" in shown(pilot.app))

    drive(session_app(session.save(tmp_path, NOW)), script)


def test_a_file_that_vanishes_is_reported_and_its_verdict_marked(source):
    async def script(pilot):
        source.unlink()
        await until(pilot, lambda: "Not up to date" in shown(pilot.app))

    drive(session_app(source), script)


def test_a_file_that_cannot_be_opened_ends_the_app_with_its_error(tmp_path):
    async def run(app):
        async with app.run_test() as pilot:
            await until(pilot, lambda: app.return_value)

    asyncio.run(run(app := session_app(tmp_path / "missing.jsonl")))
    assert app.return_value.code == "NOT_FOUND"


def test_text_stays_text_on_every_tab(tmp_path):
    async def script(pilot):
        for keys in ("right enter", "2", "enter", "escape 3 G", "4", "right", "5", "m", "/ p w n enter", "e"):
            await press(pilot, *keys.split())
            assert not set(shown(pilot.app)) & set("\x1b\x07\x9b\u202e")
            assert "[/bold][@click" in shown(pilot.app) or keys == "enter"

    drive(session_app(hostile().save(tmp_path, EARLIER), budget=20_000), script)


@pytest.mark.parametrize("key", "wo")
def test_a_tilde_that_names_no_home_is_part_of_a_file_name(source, key):
    async def script(pilot):
        await press(pilot, "3", "space", key, "home", "~", "enter")
        assert pilot.app.screen_stack[1].view.marks
        assert Path("~plan.json").exists() if key == "w" else "~plan.json: " in shown(pilot.app)

    drive(session_app(source), script)


@pytest.mark.parametrize("esc_is_first", [True, False])
def test_esc_just_as_loading_ends(home, monkeypatch, esc_is_first):
    install(home, chat("claude"), EARLIER)
    end = LoadingScreen._end

    def end_beside_esc(screen, leave):
        monkeypatch.setattr(LoadingScreen, "_end", end)
        for act in (screen.action_cancel, lambda: end(screen, leave))[:: 1 if esc_is_first else -1]:
            act()

    async def script(pilot):
        monkeypatch.setattr(LoadingScreen, "_end", end_beside_esc)
        await press(pilot, "enter")
        assert len(pilot.app.screen_stack) == (2 if esc_is_first else 3)

    drive(triage_app(), script)


def test_help_just_as_loading_ends(home, monkeypatch):
    install(home, chat("claude"), EARLIER)
    end = LoadingScreen._end

    def end_beside_help(screen, leave):
        monkeypatch.setattr(LoadingScreen, "_end", end)
        screen.app.action_help()
        end(screen, leave)

    async def script(pilot):
        monkeypatch.setattr(LoadingScreen, "_end", end_beside_help)
        await pilot.press("enter")
        await until(pilot, lambda: isinstance(pilot.app.screen, InspectorScreen))
        await settle(pilot)
        assert len(pilot.app.screen_stack) == 3

    drive(triage_app(), script)


def test_pressure_and_breakdown_are_drawn_before_the_ladder_has_run(source, monkeypatch):
    may_run, real = threading.Event(), workbench.inspect
    monkeypatch.setattr(workbench, "inspect", lambda *given: may_run.wait(60) and real(*given))

    async def run():
        async with session_app(source).run_test(size=(120, 40)) as pilot:
            await until(pilot, lambda: "tool output" in shown(pilot.app))
            first = shown(pilot.app)
            may_run.set()
            await settle(pilot)
            assert provenance(pilot.app.screen.view.report.pressure) in first and "Planning" in first

    asyncio.run(run())


def test_an_open_inspector_learns_of_an_export(home):
    path = install(home, chat("claude"), EARLIER)

    async def script(pilot):
        assert "Exported" not in shown(pilot.app)
        export(path, to="codex")
        await until(pilot, lambda: "Exported" in shown(pilot.app))

    drive(session_app(path), script)


def test_a_closed_session_is_freed(home):
    install(home, chat("claude"), EARLIER)

    async def script(pilot):
        await press(pilot, "enter", *"23451")
        view = weakref.ref(pilot.app.screen.view.inspection.masking)
        await press(pilot, "escape")
        # The event loop holds on to a cancelled timer, and so to its screen, until that was due.
        await until(pilot, lambda: free_closed_sessions() or view() is None)

    drive(triage_app(), script)


@pytest.mark.parametrize("size", [(20, 6), (200, 50)])
def test_any_size_of_terminal_works(size):
    async def script(pilot):
        await press(pilot, "1", "enter", "2", "3", "4", "5", "l", "pagedown", "m")
        await pilot.resize_terminal(80, 24)
        await settle(pilot)
        assert "as the next model gets it" in shown(pilot.app)

    drive(demo_app("quota-out"), script, size)


def test_keys_typed_ahead_reach_the_dialog_that_they_were_for(source):
    async def script(pilot):
        for key, character in [("3", "3"), ("slash", "/"), *((letter, letter) for letter in "every"), ("enter", None)]:
            pilot.app.post_message(Key(key, character))
        await until(pilot, lambda: 'with "every"' in shown(pilot.app))

    assert drive(session_app(source), script).exports == []


@pytest.mark.parametrize(("size", "classes"), [((80, 24), {"-narrow", "-short"}), ((160, 50), {"-wide", "-tall"})])
def test_the_first_frame_has_the_layout_of_its_size(source, monkeypatch, size, classes):
    frames = []
    monkeypatch.setattr(Ctxladder, "_display", lambda app, screen, frame: frames.append((type(screen), screen.classes)))
    drive(session_app(source), settle, size)
    assert next(drawn for kind, drawn in frames if kind is InspectorScreen) >= classes


def test_an_empty_list_has_nothing_to_select_or_mark(source):
    async def script(pilot):
        await press(pilot, "3", "slash", *"zqj", "enter", "A", "x")
        assert "No unit matches" in shown(pilot.app) and not pilot.app.screen.view.marks

    drive(session_app(source), script)
