import threading

import pytest
from textual.events import Paste

from ctxladder_core import Options, inspect_session, read_session
from ctxladder_core.usecases.export import export_with_consent
from ctxladder_tui.screens import exporting
from tests.support.machine import install
from tests.support.screens import demo_app, drive, press, session_app, settle, shown, until
from tests.support.sessions import EARLIER, NOW, chat, story, texts
from tests.support.settings import claude_rules

pytestmark = pytest.mark.slow


@pytest.fixture
def source(tmp_path):
    return story("claude", slice(2)).save(tmp_path, EARLIER)


@pytest.fixture
def let_it_write(monkeypatch):
    """An export waits until this is called."""
    signal = threading.Event()

    def held(*arguments, **settings):
        assert signal.wait(60)
        return export_with_consent(*arguments, **settings)

    monkeypatch.setattr(exporting, "export_with_consent", held)
    yield signal.set
    signal.set()


def test_it_asks_first_and_ends_with_the_resume_command(source, home):
    async def script(pilot):
        await press(pilot, "e")
        assert "Taken out to fit" in shown(pilot.app) and "reasoning" in shown(pilot.app)
        await press(pilot, "escape")
        assert list(home.iterdir()) == []
        await pilot.press("t", "e")  # The dialog waits for the plan that the first key asked for.
        await press(pilot, "y", "y")
        (exported,) = pilot.app.exports
        assert f"codex resume {exported.session_id}" in shown(pilot.app)
        assert read_session(exported.path).provider == "codex"

    drive(session_app(source, budget=10_000), script)


@pytest.mark.parametrize(
    ("name", "words", "exports"), [("open-call", "I have checked", 1), ("giant-turn", "cannot be exported", 0)]
)
def test_a_confirmation_lifts_only_what_the_person_can_vouch_for(name, words, exports):
    async def script(pilot):
        await press(pilot, "e")
        assert words in shown(pilot.app)
        await press(pilot, "y")

    assert len(drive(demo_app(name), script).exports) == exports


def test_what_may_change_the_persons_mind_comes_first(home, tmp_path):
    (session := chat("codex")).prompt("Go on.")
    session.refuse("Your input exceeds the context window of this model.", "context_length_exceeded")
    (spent := chat("claude")).hit_limit(NOW)
    install(home, spent, NOW)

    async def script(pilot):
        await press(pilot, "e")
        text = shown(pilot.app).partition("Export to Claude Code")[2]
        assert text.index("refused the last request") < text.index("quota of Claude Code") < text.index("You get")

    drive(session_app(session.save(tmp_path, EARLIER), to="claude"), script)


def test_a_target_that_nothing_resumes_ends_with_its_file(source):
    async def script(pilot):
        await press(pilot, "e", "y", "c")
        assert "Resume it" not in shown(pilot.app) and "a document to read" in shown(pilot.app)
        assert pilot.app.clipboard == pilot.app.exports[0].path

    drive(session_app(source, to="markdown"), script)


def test_escape_does_not_hide_a_session_that_is_being_written(source, let_it_write):
    async def script(pilot):
        await press(pilot, "e")
        await pilot.press("y", "escape")
        let_it_write()
        await settle(pilot)
        assert pilot.app.exports[0].session_id in shown(pilot.app).partition("Resume it")[2]

    drive(session_app(source), script)


def test_quitting_waits_for_a_session_that_is_being_written(source, let_it_write):
    async def script(pilot):
        await press(pilot, "e")
        await pilot.press("y", "q")
        assert pilot.app.return_code is None
        let_it_write()
        await until(pilot, lambda: pilot.app.return_code is not None)

    assert len(drive(session_app(source), script).exports) == 1


def test_a_failure_is_shown_even_to_one_who_has_pressed_quit(source, home, let_it_write):
    (home / ".claude").write_text("not a folder")

    async def script(pilot):
        await press(pilot, "e")
        await pilot.press("y", "q")
        let_it_write()
        await settle(pilot)
        assert "Nothing was written" in shown(pilot.app)

    assert drive(session_app(source), script).exports == []


def test_it_states_the_permissions_asks_about_a_lost_limit_and_remembers_a_yes(tmp_path, cli):
    claude_rules(tmp_path, deny=["Bash(git push *)"])
    source = chat("claude", cwd=str(tmp_path)).save(tmp_path, EARLIER)

    async def script(pilot):
        await press(pilot, "t", "e")
        said = " ".join(shown(pilot.app).split())
        assert "no running `git push *`" in said and "Export all the same?" in said and "is read-only" in said
        await press(pilot, "escape")
        assert not inspect_session(read_session(source), Options(to="codex")).report.export.allowed
        await press(pilot, "e", "y")
        assert len(pilot.app.exports) == 1

    drive(session_app(source), script)
    assert cli("export", source, "--to", "codex").status == 0


@pytest.mark.parametrize("ending", ["enter", "tab"])
def test_the_person_s_own_words_reach_the_note_and_no_letter_of_them_is_a_key(source, ending):
    async def script(pilot):
        await press(pilot, "e", "tab")
        await press(pilot, *"try q", ending)
        assert not pilot.app.exports
        await press(pilot, "y")

    (exported,) = drive(session_app(source), script).exports
    assert "in their own words:\n> try q\n" in texts(read_session(exported.path))[-1]


def test_a_long_paste_of_several_lines_is_kept_and_stays_in_view(source):
    async def script(pilot):
        await press(pilot, "e", "tab")
        pilot.app.post_message(Paste(f"{'first ' * 30}\nsecond line"))
        await until(pilot, lambda: pilot.app.focused.value.endswith("first  second line"))
        await settle(pilot)
        assert "first first" in shown(pilot.app)

    drive(session_app(source), script)
