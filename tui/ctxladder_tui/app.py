"""The Textual app. It holds what outlasts a screen: the clock, the exports to print and the agent to start."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.events import Event, InputEvent
from textual.screen import Screen

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.machine import Machine
from ctxladder_tui.background import ForgetfulThreads
from ctxladder_tui.inspector import Clock
from ctxladder_tui.widgets.drawing import DARK, LIGHT
from ctxladder_tui.widgets.panels import actions

if TYPE_CHECKING:
    from ctxladder_core.status.facts import SessionInfo
    from ctxladder_core.usecases.export import Exported
    from ctxladder_core.usecases.go import Going

_MOUNT_POLL_SECONDS = 0.005


class Ctxladder(App[CtxladderError | None]):
    """It ends with the error that kept its only session from opening, if there was one."""

    TITLE = "ctxladder"
    CSS_PATH = "app.tcss"
    BINDING_GROUP_TITLE = "Everywhere"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    BINDINGS = [
        Binding("question_mark,f1", "help", "help", id="help", tooltip="Explain the keys and the words."),
        Binding("q", "quit", "quit", id="quit", tooltip="Leave, and print how to resume each export."),
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("T", "toggle_dark", "theme", show=False, id="theme", tooltip="Switch between dark and light."),
        Binding(
            "ctrl+p", "command_palette", "more", show=False, priority=True, id="palette", tooltip="Find any action."
        ),
    ]

    def __init__(
        self, first: Callable[[Ctxladder], Screen[None]], machine: Machine, clock: Clock = lambda: datetime.now(UTC)
    ) -> None:
        super().__init__()
        self.animation_level = "none"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = (LIGHT if machine.environ.get("CTXLADDER_THEME") == "light" else DARK).name
        self.machine, self.clock = machine, clock
        self.exports: list[Exported] = []
        self.departure: tuple[Going, SessionInfo] | None = None
        """The agent to start once the app has left the terminal, and the session whose work it goes on with."""
        self.wants_setup = False
        self._first = first
        self._demo_home: Path | None = None

    def on_mount(self) -> None:
        asyncio.get_running_loop().set_default_executor(ForgetfulThreads())
        self.push_screen(self._first(self))

    async def on_event(self, event: Event) -> None:
        # A screen takes keys from the moment that it is pushed, before it has the widgets that its actions need.
        while isinstance(event, InputEvent) and self.is_running and self.screen_stack and not self.screen.is_mounted:
            await asyncio.sleep(_MOUNT_POLL_SECONDS)
        # A key that is still queued as the app ends would find the screens gone.
        if not isinstance(event, InputEvent) or (self.is_running and self.screen_stack):
            await super().on_event(event)

    def get_system_commands(self, screen: Screen[object]) -> Iterator[SystemCommand]:
        """The palette offers whatever a key would do just now."""
        usable = [active for active in screen.active_bindings.values() if active.enabled]
        for binding in actions(active.binding for active in usable if active.binding.id != "palette"):
            name = f"{binding.description.capitalize()}  ({self.get_key_display(binding)})"
            yield SystemCommand(name, binding.tooltip, partial(self.simulate_key, binding.key))

    def action_command_palette(self) -> None:
        from ctxladder_tui.screens.dialogs import Palette

        if not self.screen.is_modal:
            self.push_screen(Palette())

    def action_toggle_dark(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

    @property
    def can_go_back(self) -> bool:
        return len(self.screen_stack) > 2  # The lowest is Textual's own.

    def demo_machine(self) -> Machine:
        """One in a scratch folder, so that the demo reads nothing of the person's and adds nothing to it."""
        self._demo_home = self._demo_home or Path(tempfile.mkdtemp(prefix="ctxladder-demo-"))
        return Machine.inside(self._demo_home)

    def copy(self, text: str) -> None:
        """A terminal never answers whether it has copied. Over SSH, it is the only way to the person's clipboard."""
        import pyperclip

        self.copy_to_clipboard(text)
        news = "The terminal was asked to copy it. Not every terminal does."
        if "SSH_CONNECTION" not in self.machine.environ:
            with suppress(pyperclip.PyperclipException, OSError, UnicodeError):
                pyperclip.copy(text)
                news = "Copied." if pyperclip.paste() == text else news  # It does not say if its helper has failed.
        self.notify(news)

    def depart(self, going: Going, session: SessionInfo) -> None:
        self.departure = going, session
        self.exit()

    def is_from_the_demo(self, exported: Exported) -> bool:
        return self._demo_home is not None and Path(exported.path).is_relative_to(self._demo_home)

    def tidy_up(self) -> None:
        """Remove the demo's home, unless it holds an export."""
        if self._demo_home and not any(map(self.is_from_the_demo, self.exports)):
            shutil.rmtree(self._demo_home, ignore_errors=True)

    def action_help(self) -> None:
        from ctxladder_tui.screens.dialogs import HelpScreen

        if not self.screen.is_modal:
            self.push_screen(HelpScreen(self.screen))
