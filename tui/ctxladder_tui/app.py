"""The Textual app. It holds what outlasts a screen: the clock, and the exports to print on exit."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import App
from textual.binding import Binding
from textual.events import Event, Key, MouseDown
from textual.screen import Screen

from ctxladder_core.facade.basics import CtxladderError
from ctxladder_tui.background import give_way
from ctxladder_tui.visit import Clock

if TYPE_CHECKING:
    from ctxladder_core.facade.exporting import Exported


class Ctxladder(App[CtxladderError | None]):
    """It ends with the error that kept its only session from visit, if there was one."""

    TITLE = "ctxladder"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    BINDINGS = [
        Binding("T", "toggle_dark", "theme", show=False, tooltip="Switch between dark and light."),
        Binding("question_mark,f1", "help", "help", key_display="?", tooltip="Show this page."),
        Binding("q,ctrl+c", "quit", "quit", tooltip="Leave. The resume command of each export is printed."),
    ]

    def __init__(self, first: Callable[[Ctxladder], Screen[None]], clock: Clock = lambda: datetime.now(UTC)) -> None:
        super().__init__()
        self.animation_level = "none"
        self.clock = clock
        self.exports: list[Exported] = []
        self._first = first
        self._scratch: list[Path] = []

    def on_mount(self) -> None:
        self.push_screen(self._first(self))

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Key | MouseDown):
            give_way()
        await super().on_event(event)

    @property
    def can_go_back(self) -> bool:
        return len(self.screen_stack) > 2  # The lowest is Textual's own.

    def scratch_folder(self) -> Path:
        self._scratch.append(Path(tempfile.mkdtemp(prefix="ctxladder-demo-")))
        return self._scratch[-1]

    def tidy_up(self) -> None:
        """Remove the scratch folders, except those that hold an export."""
        for folder in set(self._scratch) - {Path(exported.path).parent for exported in self.exports}:
            shutil.rmtree(folder, ignore_errors=True)

    def action_help(self) -> None:
        from ctxladder_tui.screens.help import HelpScreen

        if not self.screen.is_modal:
            self.push_screen(HelpScreen(self.screen))
