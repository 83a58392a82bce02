"""What the inspector's tabs have in common."""

from dataclasses import dataclass
from typing import ClassVar

from textual.message import Message
from textual.widget import Widget
from textual.widgets import TabPane

from ctxladder_core.facade.workbench import Entry, View
from ctxladder_tui.visit import TabName
from ctxladder_tui.widgets.controls import Controls


class InspectorTab(TabPane):
    """One page of the inspector. It is drawn only while it is the one on show."""

    NAME: ClassVar[TabName]

    @dataclass
    class Reveal(Message):
        """The operator wants to see an entry in its conversation."""

        entry: Entry

    def __init__(self, number: int, view: View, controls: Controls) -> None:
        super().__init__(f"{number} {self.NAME.title()}", id=self.NAME)
        self.view, self.controls = view, controls
        self._drawn: tuple[View | None, int] = None, 0

    def show(self, view: View) -> None:
        """What is already drawn is left as it is, so that going back to a tab costs little."""
        if view is not self._drawn[0]:
            self.view = view
            self.draw()
        elif self.controls.changes != self._drawn[1]:
            self.draw_choices()
        self._drawn = view, self.controls.changes

    def draw(self) -> None:
        raise NotImplementedError

    def draw_choices(self) -> None:
        """Show at once what the operator has changed, ahead of the view that follows from it."""

    @property
    def main(self) -> Widget:
        """The widget that gets the keys when the tab is opened."""
        raise NotImplementedError

    def step_back(self) -> bool:
        """Let Esc close something inside the tab. Return whether it did."""
        return False
