"""Seeded keys and resizes, faster than any screen can follow. `MASH_SEEDS=200` tries more of them."""

import asyncio
import os
import random

import pytest
from textual.events import Key, Resize
from textual.geometry import Size
from textual.keys import key_to_character
from textual.screen import Screen

from ctxladder_tui.app import Ctxladder
from ctxladder_tui.screens.triage import TriageScreen
from tests.support.machine import install
from tests.support.screens import drive, press, settle, shown, triage_app
from tests.support.sessions import EARLIER, chat, export, story

pytestmark = pytest.mark.slow

STARTS = {
    "triage": [],
    "inspector": ["enter"],
    "export": ["e"],
    "go": ["R"],
    "search": ["s", "t", "h", "e", "enter"],
    "exports": ["x"],
    "demo": ["d"],
    "gallery": ["d", "g"],
}
ANYWHERE = ["escape", "enter", "tab", "up", "down", "left", "right", "tilde", "backspace", "y", "a", "1", "ctrl+p"]
LEAVING = {"q", "ctrl+c", "ctrl+q"}
SIZES = [Size(20, 6), Size(80, 24), Size(160, 50)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MASH_SEEDS", "1"))))
@pytest.mark.parametrize("start", STARTS)
def test_no_sequence_of_keys_crashes_the_app_or_changes_a_source(home, monkeypatch, start, seed):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(Ctxladder, "action_quit", lambda app: None)  # The palette offers it.
    monkeypatch.setattr(TriageScreen, "action_setup", lambda screen: None)
    monkeypatch.chdir(home)  # Some keys write into the current folder.
    chance = random.Random(f"{start} {seed}")
    paths = [install(home, session, EARLIER) for session in (story("claude", slice(2)), chat("codex"))]
    export(paths[0], to="codex", budget=8_000)
    sources = [path.read_bytes() for path in paths]

    async def script(pilot):
        app = pilot.app
        await press(pilot, *STARTS[start])
        for _ in range(60):
            own = [key for key, active in app.active_bindings.items() if active.binding.id or app.screen.is_modal]
            key = chance.choice([key for key in (*own, *ANYWHERE) if key not in LEAVING])
            # A slash works as a key but types nothing, so that no box is given a path outside the test's folder.
            app.post_message(Key(key, None if key == "slash" else key_to_character(key)))
            await asyncio.sleep(chance.choice([0, 0, 0.005, 0.03]))
            if chance.random() < 0.03:
                app.post_message(Resize(size := chance.choice(SIZES), size))
        await settle(pilot)
        assert app.is_running

    drive(triage_app(), script, (80, 24))
    assert [path.read_bytes() for path in paths] == sources


def test_a_session_opens_even_if_every_call_after_a_refresh_is_lost_with_a_dialog(home, monkeypatch):
    monkeypatch.setattr(Screen, "_invoke_later", lambda *arguments: None)
    install(home, chat("codex"), EARLIER)

    async def script(pilot):
        await press(pilot, "enter")
        assert "All is well" in shown(pilot.app)

    drive(triage_app(), script)
