"""How every screen and every scenario looks. `pytest --snapshot-update` accepts a change: look at it first."""

import pytest

from ctxladder_core import export_session
from ctxladder_demo.scenarios import SCENARIOS
from ctxladder_tui.screens import exporting
from ctxladder_tui.screens.loading import LoadingScreen
from tests.support.machine import populate
from tests.support.screens import demo_app, press, session_app, triage_app

SMALL, LARGE = (80, 24), (160, 50)
TABS = {"encrypted": "2", "needs-summary": "2", "giant-turn": "2", "rejected-summary": "2", "disabled": "4"}


@pytest.fixture
def looks_right(snap_compare):
    return lambda app, size, *keys: snap_compare(app, terminal_size=size, run_before=lambda pilot: press(pilot, *keys))


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(looks_right, name):
    assert looks_right(demo_app(name), (100, 32), *TABS.get(name, ""))


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("tab", "1234")
def test_tab(looks_right, size, tab):
    assert looks_right(demo_app("quota-out"), size, tab)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        pytest.param(None, [], id="demo"),
        pytest.param("quota-out", ["question_mark"], id="help"),
        pytest.param("quota-out", ["T", "2"], id="light"),
        pytest.param("quota-out", ["b"], id="question"),
        pytest.param("quota-out", ["2", "enter"], id="reader"),
        pytest.param("quota-out", ["e"], id="export"),
        pytest.param("open-call", ["e"], id="export-reconciled"),
        pytest.param("giant-turn", ["e"], id="export-refused"),
        pytest.param("healthy", ["3", "f", "G", "d"], id="refused-mark"),
    ],
)
def test_screen(looks_right, name, keys):
    assert looks_right(demo_app(name), SMALL, *keys)


def test_exported(looks_right, monkeypatch):
    def with_a_fixed_id(*arguments, **settings):
        fixed = {
            "path": "/home/dev/new.jsonl",
            "resume_command": "cd /home/dev/dispatch && codex resume 7b1e6f0a",
        }
        return export_session(*arguments, **settings).model_copy(update=fixed)

    monkeypatch.setattr(exporting, "export_session", with_a_fixed_id)
    assert looks_right(demo_app("quota-out"), SMALL, "e", "y")


def test_without_colour(looks_right, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert looks_right(demo_app("quota-out"), SMALL, "2")


def test_loading(snap_compare, monkeypatch, tmp_path):
    monkeypatch.setattr(LoadingScreen, "_load", lambda screen: screen._draw(0.4))
    assert snap_compare(session_app(tmp_path / "large.jsonl"), terminal_size=SMALL)


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["small", "large"])
def test_triage(looks_right, home, size):
    populate(home)
    assert looks_right(triage_app(), size)


def test_triage_with_no_sessions(looks_right, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "/nowhere/.claude")
    monkeypatch.setenv("CODEX_HOME", "/nowhere/.codex")
    assert looks_right(triage_app(), SMALL)
