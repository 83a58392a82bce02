"""Triage, and the screens that only it leads to."""

from datetime import UTC, datetime
from pathlib import Path

import pytest
from textual.events import Key
from textual.keys import key_to_character

from ctxladder_core import read_session
from ctxladder_core.usecases.setup import is_due_to_be_offered
from ctxladder_demo.recorders import CodexRecorder
from ctxladder_tui.widgets.rows import Rows
from tests.support import in_place
from tests.support.home import here
from tests.support.machine import install, populate, work
from tests.support.screens import drive, press, shown, triage_app, until
from tests.support.sessions import EARLIER, NOW, chat, export, story

pytestmark = pytest.mark.slow


def test_it_filters_opens_comes_back_and_follows(home):
    sessions = populate(home)

    async def script(pilot):
        rows = pilot.app.screen.query_one(Rows)
        await press(pilot, "slash", *"ledger")
        assert len(rows.items) == 2
        await press(pilot, "enter", "c", "enter")
        assert pilot.app.screen.view.inspection.report.session.id == sessions[-1].id
        await press(pilot, "escape", "h")
        assert "No session passes the filters" in shown(pilot.app)
        await press(pilot, "escape", "G")
        (newcomer := story("codex", slice(1))).hit_limit(NOW)
        install(home, newcomer, NOW)
        await until(pilot, lambda: len(rows.items) == 7)
        assert rows.current.session.id == sessions[-1].id

    drive(triage_app(), script)


def test_a_filter_that_is_typed_ahead_opens_nothing(home):
    populate(home)

    async def script(pilot):
        for key in ("slash", *"vault", "enter"):
            pilot.app.post_message(Key(key, key_to_character(key)))
        await press(pilot)
        assert "1 of 6 sessions" in shown(pilot.app)

    drive(triage_app(), script)


def test_with_no_sessions_it_offers_the_demo():
    async def script(pilot):
        assert "No sessions found" in shown(pilot.app) and "q quit" in shown(pilot.app)
        assert ".claude" in shown(pilot.app) and "New here" not in shown(pilot.app)
        await press(pilot, "enter")
        assert "ctxladder demo" in shown(pilot.app)

    drive(triage_app(offers_setup=True), script)
    assert is_due_to_be_offered(here())


def test_setup_is_offered_once_and_its_key_leaves_for_it(home):
    async def script(pilot):
        assert "New here? S" in shown(pilot.app)
        await pilot.press("S")

    populate(home)
    assert is_due_to_be_offered(here())
    assert drive(triage_app(offers_setup=True), script).wants_setup and not is_due_to_be_offered(here())


def test_setup_is_not_offered_to_one_who_has_run_it(cli, project):
    assert cli("setup", "--yes").status == 0 and not is_due_to_be_offered(here())


def test_the_preview_has_the_last_words_and_the_branch_as_plain_text(home):
    session = chat("claude")
    session.prompt("[bold]Ship it[/]\x1b[31m")
    session.say("Shipped.")
    session.records[-1]["gitBranch"] = session.records[-2]["gitBranch"] = "fix/retry"
    install(home, session, EARLIER)

    async def script(pilot):
        assert all(text in shown(pilot.app) for text in ("[bold]Ship it[/]\ufffd[31m", "reply Shipped.", "fix/retry"))

    drive(triage_app(), script, (80, 24))


def test_a_row_is_exported_to_the_target_chosen_in_the_dialog(home):
    install(home, chat("claude"), EARLIER)
    (home / ".codex/sessions").mkdir(parents=True)

    async def script(pilot):
        await press(pilot, "e")
        assert "Export to Claude Code" in shown(pilot.app)
        await press(pilot, "t", "y", "escape")
        assert "2 sessions" in shown(pilot.app)

    (exported,) = drive(triage_app(), script).exports
    assert read_session(exported.path).provider == "codex"


def test_search_finds_text_inside_a_session_and_opens_it(home):
    session = story("claude", slice(1))
    session.run("cat notes", "the zebra crossing is closed")
    session.say("Noted.")
    install(home, session, EARLIER)
    install(home, work(CodexRecorder, "Another", "ledger", 1), NOW)
    (home / ".claude/projects/-home-dev/broken.jsonl").write_bytes(b"\0")

    async def script(pilot):
        await press(pilot, "s", *"zebra", "enter")
        assert "zebra crossing" in shown(pilot.app) and "3 sessions; 1 not read" in shown(pilot.app)
        await press(pilot, "enter")
        assert pilot.app.screen.view.inspection.report.session.id == session.id

    drive(triage_app(), script)


def test_undo_asks_first_and_again_if_the_export_was_continued(home):
    source = install(home, story("claude", slice(2)), EARLIER)
    path = Path(export(source, to="codex", budget=8_000).path)
    (later := chat("codex")).records[:1] = []
    path.write_bytes(path.read_bytes() + b"".join(later.lines(datetime.now(UTC))))

    async def script(pilot):
        await press(pilot, "x")
        assert "1 export, with" in shown(pilot.app) and "codex resume" in shown(pilot.app)
        await press(pilot, "u", "escape", "u", "y")
        assert "has been continued" in shown(pilot.app) and path.exists()
        await press(pilot, "y")
        assert "Nothing has been exported" in shown(pilot.app)

    drive(triage_app(), script)
    assert source.exists() and not path.exists()


def test_undo_on_a_compaction_deletes_only_its_texts(home):
    (running := in_place.Claude(install(home, story("claude"), EARLIER))).compact()
    before = running.path.read_bytes()

    async def script(pilot):
        await press(pilot, "x")
        assert "1 compaction, with" in shown(pilot.app) and "compacted: " in shown(pilot.app)
        await press(pilot, "u")
        assert "The session stays as it is" in shown(pilot.app)
        await press(pilot, "y")
        assert "Nothing has been exported" in shown(pilot.app)

    drive(triage_app(), script)
    assert running.path.read_bytes() == before


def test_pruning_names_the_exports_that_are_gone_and_takes_only_those(cli, home):
    source = install(home, story("claude", slice(2)), EARLIER)
    kept, gone = (export(source, to="codex", budget=8_000) for _ in range(2))
    Path(gone.path).unlink()

    async def script(pilot):
        await press(pilot, "x", "p")
        assert "These sessions are gone" in shown(pilot.app)
        await press(pilot, "y")

    drive(triage_app(), script)
    assert [each["sessionId"] for each in cli("exports", "--json").json["exports"]] == [kept.session_id]
