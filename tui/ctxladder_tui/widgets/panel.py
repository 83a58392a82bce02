"""Text that is drawn to its own width."""

from collections.abc import Callable

from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget


class Panel(Widget):
    DEFAULT_CSS = "Panel { height: auto; }"

    def __init__(self, title: str = "", id: str | None = None) -> None:
        super().__init__(id=id, classes="boxed" if title else "")
        self.border_title = title
        self.auto_links = False  # What can be clicked keeps its own style.
        self._draw: Callable[[int], Content] = lambda width: Content()

    def show(self, draw: Callable[[int], Content]) -> None:
        """`draw` is given the width, whenever the panel is measured or painted."""
        self._draw = draw
        self.redraw()

    def redraw(self) -> None:
        # Laying the screen out again costs more than all the drawing, so only a change of height does it.
        width, height = self.size
        follows_text = self.styles.height is not None and self.styles.height.is_auto
        self.refresh(layout=follows_text and (not width or self._height_at(width) != height))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self._height_at(width)

    def render(self) -> Content:
        return self._draw(self.size.width)

    def _height_at(self, width: int) -> int:
        drawn = self._draw(width) if width else Content()
        return drawn.get_height(self.styles.get_rules(), width) if drawn else 0
