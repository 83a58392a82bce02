"""`R`, the dialog that ends in the action, and the threads in triage."""

import pytest

from ctxladder_core import Options
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.screens.triage import TriageScreen
from tests.support.home import here
from tests.support.screens import demo_app, drive, press, shown, until
from tests.support.sessions import export
from tests.support.work import back, begin, cut_off, files_in, fine, mark_as_open, out, work_on

pytestmark = pytest.mark.slow


def after(*keys, last=None, sees=()):
    """Triage after some keys. The `last` one has to end it."""

    async def script(pilot):
        await press(pilot, *keys)
        assert [text for text in sees if text not in shown(pilot.app)] == [], shown(pilot.app)
        if last:
            await pilot.press(last)
            await until(pilot, lambda: pilot.app.departure)

    return drive(Ctxladder(lambda app: TriageScreen(Options()), here()), script, (80, 24))


@pytest.mark.parametrize("way_in", [(), ("enter",)], ids=["triage", "inspector"])
def test_a_resume_starts_at_once_and_writes_nothing(home, project, way_in):
    source = begin(home, project, "claude", back)
    before, (going, _) = files_in(home), after(*way_in, last="R", sees=["Press R"]).departure
    assert (going.action, going.session_id) == ("resume", source.stem) and files_in(home) == before


@pytest.mark.parametrize("way_in", [(), ("enter",)], ids=["triage", "inspector"])
def test_a_move_shows_its_dialog_first_and_enter_starts_the_agent(home, project, way_in):
    source, before = begin(home, project, "claude", out), files_in(home)
    facts = ["▸ Codex has no session here yet", "Markdown", "% full", "Model", "Mode", "enter Start Codex"]
    assert not after(*way_in, "R", sees=facts).departure and not after(*way_in, "R", "escape").departure
    assert files_in(home) == before | {source: source.read_bytes()}
    app = after(*way_in, "R", last="enter")
    (going, _), (exported,) = app.departure, app.exports
    assert going.commands[0][:3] == ["codex", "resume", exported.session_id]


def test_the_target_is_chosen_from_the_list_and_what_was_written_is_not_written_again(home, project):
    begin(home, project, "claude")
    app = after("e", "down", "y", last="enter", sees=["codex resume"])
    assert [each.session_id for each in app.exports] == [app.departure[0].session_id]


def test_enter_is_not_the_persons_word_on_an_open_call(home, project):
    begin(home, project, "claude", cut_off)
    assert not after("e", "enter", sees=["I have checked"]).exports
    assert after("e", "y", last="enter").departure[0].agent == "claude"


def test_a_running_turn_gets_no_second_agent(home, project):
    mark_as_open(home, begin(home, project, "claude", fine), "busy")
    for keys in (["R"], ["e", "enter"]):
        app = after(*keys, sees=["middle of a turn"])
        assert not (app.departure or app.exports)


def test_with_nowhere_to_go_it_says_when(home, project):
    work_on(export(begin(home, project, "claude", out), to="codex").path, fine, out)
    assert not after("R", sees=["Claude Code is out of quota until", "go --wait"]).departure


def test_a_thread_is_one_row_that_unfolds_and_any_of_its_rows_leads_to_the_head(home, project):
    head = export(begin(home, project, "claude", out), to="codex")
    work_on(head.path)
    after(sees=["+1 Fix the retry", "claude → codex"])
    app = after("space", "down", last="R", sees=["▸ exported ↳ Fix the retry"])
    assert app.departure[0].session_id == head.session_id
    after("space", "down", "space", sees=["▸ fine +1 Fix"])


def test_the_demo_starts_no_agent(project):
    async def script(pilot):
        await press(pilot, "R", "enter", "enter")
        assert "This is a demo" in shown(pilot.app) and not pilot.app.departure

    drive(demo_app("quota-out"), script)


def test_enter_starts_what_the_dialog_showed_and_no_earlier_export(home, project):
    earlier = export(begin(home, project, "claude", out), to="codex", keep_secrets=True)
    app = after("space", "down", "e", last="enter", sees=["Export to Codex"])
    assert earlier.session_id != app.departure[0].session_id == app.exports[0].session_id


def test_the_dialog_says_when_it_exports_a_later_session_than_the_one_named(home, project):
    source = begin(home, project, "claude", back)
    work_on(export(source, to="codex").path, out)

    async def script(pilot):
        await press(pilot, "R")
        assert "gone on in a later session" in shown(pilot.app)

    drive(Ctxladder(lambda app: LoadingScreen(OpenRequest(source, Options(), here())), here()), script)


def test_the_dialog_warns_of_the_limit_that_the_work_left(home, project):
    away = export(begin(home, project, "claude", out), to="codex")
    begin(home, home, "claude", title="Elsewhere", minutes=5)
    work_on(away.path)

    async def script(pilot):
        await press(pilot, "/", *"retry", "enter", "R")
        assert "Export to Claude Code" in shown(pilot.app) and "Claude Code is out of quota" in shown(pilot.app)

    drive(Ctxladder(lambda app: TriageScreen(Options(to="claude")), here()), script, (80, 24))
