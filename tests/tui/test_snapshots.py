"""How the screens around the inspector look. `pytest --snapshot-update` accepts a change: look at it first."""

from datetime import timedelta
from pathlib import Path

import pytest
from msgspec import structs
from textual.widgets import Footer, Input

from ctxladder_core import Options, export_session, inspect_session, locate_session, read_session
from ctxladder_core.usecases import prepare
from ctxladder_core.usecases.export import export_with_consent
from ctxladder_core.usecases.exports import ExportInfo
from ctxladder_tui.screens import exporting, exports
from ctxladder_tui.screens.loading import LoadingScreen
from tests.support.contrast import hard_to_read
from tests.support.home import scratch_home
from tests.support.machine import populate
from tests.support.screens import demo_app, press, session_app, story_app, triage_app
from tests.support.sessions import NOW
from tests.support.spending import busy_morning

pytestmark = pytest.mark.slow

SMALL, LARGE = (80, 24), (160, 50)
FIXED = {
    "session_id": "7b1e6f0a",
    "path": "/home/dev/new.jsonl",
    "resume_command": "cd /home/dev/dispatch && codex resume 7b1e6f0a",
}


@pytest.fixture
def looks_right(snap_compare, monkeypatch):
    """It also holds what is drawn to the least contrast, in both themes."""
    monkeypatch.setenv("PATH", "")

    def compare(app, size, *keys):
        async def run_before(pilot):
            await press(pilot, *keys)
            for box in app.screen.query(Input):
                box.cursor_blink = False
            assert not any(footer.max_scroll_x for footer in app.screen.query(Footer)), "a scroll bar hides the keys"
            for _ in range(2):
                assert hard_to_read(app) == []
                app.action_toggle_dark()
                await press(pilot)

        return snap_compare(app, terminal_size=size, run_before=run_before)

    return compare


@pytest.mark.parametrize(
    ("size", "keys"),
    [
        pytest.param(SMALL, [], id="small"),
        pytest.param(LARGE, ["T"], id="large-light"),
        pytest.param(SMALL, ["question_mark"], id="help"),
        pytest.param(SMALL, ["ctrl+p"], id="palette"),
        pytest.param(SMALL, ["s", *"keys", "enter"], id="search"),
    ],
)
def test_triage(looks_right, home, size, keys):
    populate(home)
    assert looks_right(triage_app(), size, *keys)


@pytest.mark.parametrize(
    ("size", "keys"), [pytest.param(SMALL, [], id="small"), pytest.param(LARGE, ["right", "T"], id="large-light")]
)
def test_spend(looks_right, home, size, keys):
    busy_morning(home)
    assert looks_right(triage_app(), size, "u", *keys)


@pytest.mark.parametrize("keys", [["R"], ["slash", *"retry", "enter", "space"]], ids=["dialog", "thread"])
def test_going_on(looks_right, home, monkeypatch, keys):
    monkeypatch.setattr(exporting, "obstacle_to_starting", lambda *_: None)
    monkeypatch.setattr(prepare, "warn_of_project", lambda target: ())
    out, *_ = populate(home)
    if "space" in keys:
        source = inspect_session(read_session(locate_session(out.id)), Options(to="codex"), NOW)
        export_session(source, now=NOW - timedelta(minutes=1))
    assert looks_right(triage_app(), SMALL, *keys)


def test_triage_with_no_sessions(looks_right, monkeypatch):
    for name, value in scratch_home(Path("/nowhere")).items():
        monkeypatch.setenv(name, value)
    assert looks_right(triage_app(), SMALL)


@pytest.mark.parametrize("keys", ["x", "xu"], ids=["list", "undo"])
def test_exports(looks_right, monkeypatch, keys):
    known = {"title": "Fix the retry queue (from claude 1db99b7c)", "target": "codex", "source_id": "1db99b7c"}
    known |= {"session_exists": True, "source_exists": True}
    export = ExportInfo(**FIXED, **known, created_at=NOW - timedelta(hours=3), stored_bytes=81_200)
    monkeypatch.setattr(exports, "list_exports", lambda machine: [export])
    assert looks_right(triage_app(), SMALL, *keys)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        pytest.param(None, [], id="list"),
        pytest.param("healthy", ["b"], id="question"),
        pytest.param("quota-out", ["e"], id="export"),
        pytest.param("open-call", ["e"], id="export-reconciled"),
    ],
)
def test_demo(looks_right, name, keys):
    assert looks_right(demo_app(name), SMALL, *keys)


@pytest.mark.parametrize("scene", [0, 1, 3])
def test_story(looks_right, scene):
    assert looks_right(story_app(), SMALL, *["enter"] * scene)


def test_exported(looks_right, monkeypatch):
    def with_a_fixed_id(*arguments, **settings):
        fixed = FIXED | {"resume_command": "cd /home/dev/dispatch && claude --resume 7b1e6f0a"}
        return structs.replace(export_with_consent(*arguments, **settings), **fixed)

    monkeypatch.setattr(exporting, "export_with_consent", with_a_fixed_id)
    assert looks_right(demo_app("healthy"), SMALL, "e", "y")


def test_without_colour(snap_compare, monkeypatch, home):
    monkeypatch.setenv("NO_COLOR", "1")
    populate(home)
    assert snap_compare(triage_app(offers_setup=True), terminal_size=SMALL, run_before=press)


def test_loading(snap_compare, monkeypatch, tmp_path):
    monkeypatch.setattr(LoadingScreen, "_load", lambda screen: screen._draw(0.4))
    assert snap_compare(session_app(tmp_path / "large.jsonl"), terminal_size=SMALL)
