"""How each tab looks. `pytest --snapshot-update` accepts a change: look at it first."""

import pytest

from tests.support.contrast import hard_to_read
from tests.support.screens import demo_app, drive, press

pytestmark = pytest.mark.slow

SMALL, LARGE = (80, 24), (160, 50)
VIEWS = {
    "overview": "1",
    "ladder": "2",
    "inventory": "3",
    "capsule": "4",
    "conversation": "5 g j j",
    "as-sent": "5 m l G",
    "share": "1 right enter",
    "search": "5 / c l a i m enter",
    "refused-mark": "3 f G d",
}
CASES = [(name, SMALL) for name in VIEWS] + [(name, LARGE) for name in list(VIEWS)[:5]]


@pytest.mark.parametrize(("name", "size"), CASES, ids=[f"{name}-{size[0]}" for name, size in CASES])
def test_view(snap_compare, name, size):
    keys = VIEWS[name].split()
    assert snap_compare(demo_app("quota-out"), terminal_size=size, run_before=lambda pilot: press(pilot, *keys))


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_all_text_can_be_read(monkeypatch, theme):
    monkeypatch.setenv("CTXLADDER_THEME", theme)

    async def script(pilot):
        for keys in ("1", "2", "3 x", "4", "5 g j j", "/ r o w enter"):
            await press(pilot, *keys.split())
            assert hard_to_read(pilot.app) == []

    drive(demo_app("quota-out"), script, LARGE)
