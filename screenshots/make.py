"""Rebuilds the screenshots and the animation from the real app: `python -m screenshots.make`."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from screenshots.animation import animated
from tests.support.home import scratch_home
from tests.support.machine import populate
from tests.support.screens import demo_app, drive, press, triage_app
from tests.support.spending import busy_morning

RESCUE = [
    ("Claude Code is out of quota", []),
    ("Enter: where the tokens are", ["enter"]),
    ("2, then -: what goes, to fit a smaller budget", ["2", *["minus"] * 4]),
    ("5: the conversation, and the fate of each entry", ["5"]),
    ("R: Enter would start Codex, which carries on", ["R"]),
]


def film(app, size, scenes):
    """A picture after each scene's keys, with its caption as the window's title."""
    pictures = []

    async def script(pilot):
        for caption, keys in scenes:
            await press(pilot, *keys)
            pictures.append(app.export_screenshot(title=caption, simplify=True))

    drive(app, script, size).tidy_up()
    return pictures


def save(name, picture):
    Path(__file__).with_name(f"{name}.svg").write_text(picture, "utf-8")


def shoot(name, app, *keys):
    save(name, *film(app, (120, 36), [("ctxladder", keys)]))


def main():
    with TemporaryDirectory(prefix="home-") as folder:
        os.environ.update(scratch_home(home := Path(folder)), PATH=folder)
        for agent in ("claude", "codex"):  # They count as installed, and are never started.
            (home / agent).touch(0o700)
        os.environ["TZ"] = "UTC"
        os.environ.pop("NO_COLOR", None)
        time.tzset()
        (home / "dispatch").mkdir()
        populate(home, projects=home)
        shoot("triage", triage_app(), "down")
        shoot("overview", demo_app("compacted"), "1")
        shoot("ladder", demo_app("quota-out"), "2")
        shoot("inventory", demo_app("plan-authorized"), "3")
        shoot("capsule", demo_app("quota-out"), "4")
        shoot("conversation", demo_app("quota-out"), "5")
        save("rescue", animated(film(triage_app(), (100, 28), RESCUE), seconds_each=3))
        os.environ.update(scratch_home(home / "another"), PATH=folder)
        busy_morning(home / "another")
        shoot("spend", triage_app(), "u")


if __name__ == "__main__":
    main()
