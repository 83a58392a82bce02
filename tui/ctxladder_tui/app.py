"""The Textual app. It holds what outlasts a screen: the clock, and the exports to print on exit."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from ctxladder_core.facade.basics import CtxladderError
from ctxladder_tui.bindings import actions
from ctxladder_tui.themes import DARK, LIGHT
from ctxladder_tui.visit import Clock

if TYPE_CHECKING:
    from ctxladder_core.facade.exporting import Exported


class Ctxladder(App[CtxladderError | None]):
    """It ends with the error that kept its only session from opening, if there was one."""

    TITLE = "ctxladder"
    CSS_PATH = ["app.tcss", "inspector.tcss"]
    BINDING_GROUP_TITLE = "Everywhere"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    BINDINGS = [
        Binding("question_mark,f1", "help", "help", id="help", tooltip="Explain the keys and the words."),
        Binding("q", "quit", "quit", id="quit", tooltip="Leave. The resume command of each export is printed."),
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("T", "toggle_dark", "theme", show=False, id="theme", tooltip="Switch between dark and light."),
        Binding(
            "ctrl+p", "command_palette", "more", show=False, priority=True, id="palette", tooltip="Find any action."
        ),
    ]

    def __init__(self, first: Callable[[Ctxladder], Screen[None]], clock: Clock = lambda: datetime.now(UTC)) -> None:
        super().__init__()
        self.animation_level = "none"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = (LIGHT if os.environ.get("CTXLADDER_THEME") == "light" else DARK).name
        self.clock = clock
        self.exports: list[Exported] = []
        self._first = first
        self._scratch: list[Path] = []

    def on_mount(self) -> None:
        self.push_screen(self._first(self))

    def get_system_commands(self, screen: Screen[object]) -> Iterator[SystemCommand]:
        """The palette offers whatever a key would do just now."""
        usable = [active for active in screen.active_bindings.values() if active.enabled]
        for binding in actions(active.binding for active in usable if active.binding.id != "palette"):
            name = f"{binding.description.capitalize()}  ({self.get_key_display(binding)})"
            yield SystemCommand(name, binding.tooltip, partial(self.simulate_key, binding.key))

    def action_toggle_dark(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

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
