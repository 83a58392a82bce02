"""Starts the real app on a fixed clock, and waits for it by its state, never for a set time."""

import asyncio

from ctxladder_core import Options
from ctxladder_demo.scenarios import SCENARIOS
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.screens.demo import DemoScreen
from ctxladder_tui.screens.gallery import GalleryScreen, staged
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.screens.triage import TriageScreen
from tests.support.home import here
from tests.support.sessions import NOW


def demo_app(name=None):
    return Ctxladder(lambda app: staged(SCENARIOS[name], app) if name else GalleryScreen(), here(), lambda: NOW)


def story_app():
    return Ctxladder(lambda app: DemoScreen(), here(), lambda: NOW)


def session_app(path, **options):
    return Ctxladder(lambda app: LoadingScreen(OpenRequest(path, Options(**options), here())), here(), lambda: NOW)


def triage_app(offers_setup=False):
    return Ctxladder(lambda app: TriageScreen(Options(), offers_setup), here(), lambda: NOW)


async def until(pilot, condition):
    async with asyncio.timeout(60):
        while not condition():
            await pilot.pause(0.01)


def _is_idle(app):
    waiting = any(isinstance(screen, LoadingScreen) or getattr(screen, "working", False) for screen in app.screen_stack)
    return not waiting and all(worker.is_finished for worker in app.workers)


async def settle(pilot):
    """One worker's answer can start another, so the app has to be idle several times running."""
    for _ in range(3):
        try:
            await until(pilot, lambda: _is_idle(pilot.app))
        except TimeoutError:
            screens = [(screen, getattr(screen, "working", None)) for screen in pilot.app.screen_stack]
            raise AssertionError(f"never idle: {screens}, {list(pilot.app.workers)}") from None
        await pilot.pause()


async def press(pilot, *keys):
    if not keys or not _is_idle(pilot.app):
        await settle(pilot)
    for key in keys:
        await pilot.press(key)
        await settle(pilot)


def shown(app):
    """The text on the screen, on one line, without borders."""
    text = " ".join(strip.text for strip in app.screen._compositor.render_strips())
    return " ".join(text.replace("│", " ").split())


def drive(app, script, size=(120, 40)):
    async def run():
        async with app.run_test(size=size, notifications=True) as pilot:
            await settle(pilot)
            await script(pilot)

    asyncio.run(run())
    return app
