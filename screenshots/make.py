"""Rebuilds the screenshots from the real app: `python -m screenshots.make`."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.machine import populate
from tests.support.screens import demo_app, drive, press, triage_app


def shoot(name, app, size, *keys):
    async def script(pilot):
        await press(pilot, *keys)
        Path(__file__).with_name(f"{name}.svg").write_text(app.export_screenshot(simplify=True), "utf-8")

    drive(app, script, size).tidy_up()


with TemporaryDirectory() as home:
    os.environ.update(HOME=home, CLAUDE_CONFIG_DIR=f"{home}/.claude", CODEX_HOME=f"{home}/.codex", TZ="UTC")
    os.environ.pop("NO_COLOR", None)
    time.tzset()
    populate(Path(home))
    shoot("triage", triage_app(), (120, 15))
    shoot("ladder", demo_app("quota-out"), (120, 34), "2", "down", "down")
    shoot("overview", demo_app("compacted"), (120, 42))
    shoot("inventory", demo_app("plan-authorized"), (120, 34), *["down"] * 9)
    shoot("capsule", demo_app("quota-out"), (120, 26), "4")
