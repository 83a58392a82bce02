"""Text that is drawn to its own width."""

from collections.abc import Callable

from textual.content import Content
from textual.widgets import Static


class Panel(Static):
    def __init__(self, title: str = "", id: str | None = None) -> None:
        super().__init__(id=id, markup=False, classes="boxed" if title else "")
        self.border_title = title
        self.auto_links = False  # What can be clicked keeps its own style.
        self._draw: Callable[[int], Content] = lambda width: Content()
        self._drawn = Content()

    def show(self, draw: Callable[[int], Content]) -> None:
        """`draw` is given the width, now and whenever that changes."""
        self._draw = draw
        self.on_resize()

    def on_resize(self) -> None:
        drawn = self._draw(self.size.width or self.app.size.width)
        if not drawn.is_same(self._drawn):
            # Laying the screen out again costs more than all the drawing, and a fixed height cannot change.
            self.update(drawn, layout=self.styles.height is None or self.styles.height.is_auto)
            self._drawn = drawn
