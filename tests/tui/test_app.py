"""What holds on every screen: the themes, the palette and the help page."""

import asyncio
from itertools import combinations, product

import pytest
from textual.color import Color, rgb_to_lab
from textual.events import Key
from textual.widgets import Input

from ctxladder_tui.widgets.drawing import DARK, LIGHT
from tests.support.contrast import LEAST, contrast
from tests.support.machine import populate
from tests.support.screens import demo_app, drive, press, shown, triage_app

pytestmark = pytest.mark.slow

THEMES = pytest.mark.parametrize("theme", [DARK, LIGHT], ids=["dark", "light"])
MEANINGS = ("primary", "secondary", "accent", "success", "warning", "error")
PARTS = [f"part-{number}" for number in range(1, 9)]


def colours(theme, names):
    variables = theme.to_color_system().generate() | theme.variables
    return {name: Color.parse(variables[name]) for name in names}


@THEMES
def test_every_text_colour_reads_on_every_ground(theme):
    inks = colours(theme, ["foreground", "text-muted", *(f"text-{meaning}" for meaning in MEANINGS), *PARTS])
    grounds = colours(theme, ["background", "surface", "panel", "cursor", *(f"{each}-muted" for each in MEANINGS)])
    assert [
        (ink, ground) for ink, ground in product(inks, grounds) if contrast(inks[ink], grounds[ground]) < LEAST
    ] == []


@THEMES
def test_the_parts_of_a_chart_differ(theme):
    for one, other in combinations(map(rgb_to_lab, colours(theme, PARTS).values()), 2):
        assert sum((a - b) ** 2 for a, b in zip(one, other, strict=True)) ** 0.5 > 20


def test_the_theme_is_chosen_by_the_environment_and_by_a_key(monkeypatch):
    async def script(pilot):
        assert pilot.app.theme == LIGHT.name
        await press(pilot, "T")
        assert pilot.app.theme == DARK.name

    monkeypatch.setenv("CTXLADDER_THEME", "light")
    drive(triage_app(), script)


def test_every_key_of_ours_is_an_action_in_the_palette_and_in_the_help(home):
    async def script(pilot):
        app = pilot.app
        for keys in ([], ["x"], ["escape", "d"], ["g"], ["enter"], ["1"], ["3"], ["4"], ["5"]):
            await press(pilot, *keys)
            offered = {command.help for command in app.get_system_commands(app.screen)}
            described = {active.binding.tooltip for active in app.active_bindings.values() if active.binding.id}
            assert described - offered == {"Find any action."}
            assert all(active.binding.id for active in app.active_bindings.values() if active.binding.show)
        await press(pilot, "question_mark")
        assert [tooltip for tooltip in described if tooltip[:50] not in shown(app)] == []

    populate(home)
    drive(triage_app(), script, (120, 150))


@pytest.mark.parametrize(("opening", "closing"), [("b", "enter"), ("e", "escape"), ("ctrl+p", "enter")])
def test_a_dialog_that_is_closed_twice_closes_nothing_else(opening, closing):
    async def script(pilot):
        await press(pilot, opening, *("theme" if opening == "ctrl+p" else ""))
        for _ in range(2):
            pilot.app.post_message(Key(closing, None))
        await press(pilot)
        assert "1 Overview" in shown(pilot.app) and not pilot.app.screen.is_modal

    drive(demo_app("healthy"), script)


def test_a_key_that_is_still_queued_when_the_screens_are_gone_is_dropped():
    async def script(pilot):
        pass

    app = drive(triage_app(), script)
    asyncio.run(app.on_event(Key("enter", None)))
    assert app.screen_stack == []


def test_the_palette_runs_its_action_once_however_often_enter_comes():
    async def script(pilot):
        await press(pilot, "ctrl+p", *"theme")
        box = pilot.app.screen.query_one(Input)
        for _ in range(2):
            box.post_message(Input.Submitted(box, box.value))
        await press(pilot)
        assert pilot.app.theme == LIGHT.name

    drive(triage_app(), script)


def test_the_palette_runs_an_action_of_the_screen_below(home):
    async def script(pilot):
        await press(pilot, "ctrl+p", *"demo", "enter")
        assert "ctxladder demo" in shown(pilot.app)

    populate(home)
    drive(triage_app(), script)
