"""Textual's command palette, made proof against keys that reach it while it changes or closes."""

from contextlib import suppress
from typing import Any

from textual.await_complete import AwaitComplete
from textual.command import CommandPalette
from textual.worker import Worker


class Palette(CommandPalette):
    def dismiss(self, result: None = None) -> AwaitComplete:
        """A second Enter would close the screen below."""
        return super().dismiss() if self.is_active else AwaitComplete()

    def _action_command_list(self, action: str) -> None:
        """A page cannot be turned in a list that has just been refilled, and is not laid out yet."""
        with suppress(LookupError):
            super()._action_command_list(action)

    def run_worker(self, work: Any, *arguments: Any, **settings: Any) -> Worker[Any]:
        """A search for a late letter finds the list of commands gone."""
        settings["exit_on_error"] = False
        return super().run_worker(work, *arguments, **settings)
