"""Widgets of text: one drawn to its width, one drawn line by line, and a page that a worker lays out.

Gives a screen the layout for its size from the first frame on.
"""

from collections.abc import Callable, Sequence
from typing import Any

from textual import work
from textual.binding import Binding
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Size
from textual.screen import Screen
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual
from textual.widget import Widget
from textual.worker import get_current_worker

from ctxladder_core.base.errors import CtxladderError
from ctxladder_tui.widgets.drawing import Part, cell, line, wrapped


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


_CACHED_LINES = 256


class Lines(ScrollView):
    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._strips: LRUCache[object, Strip] = LRUCache(_CACHED_LINES)

    def strip(self, part: Part, width: int, ground: Style | None = None) -> Strip:
        """One line. Resolving its styles costs more than making it, and most lines were just drawn a row away."""
        content, ground = line(part), ground or self.visual_style
        key = content.plain, tuple(content.spans), width, ground, self.app.theme
        if key not in self._strips:
            strips = Visual.to_strips(self, cell(content, width), width, 1, ground, apply_selection=False, pad=True)
            self._strips[key] = strips[0] if strips else Strip.blank(width)
        return self._strips[key]


PREVIEW_CHARS = 8_000
WHOLE_CHARS = 4_000_000

Layout = Callable[[int], Sequence[Part]]
"""Gives the lines for a width. It may read files."""


class Page(Lines, can_focus=True):
    BINDINGS = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
        Binding("space", "page_down", show=False),
    ]

    def __init__(self, title: str = "", most: int = PREVIEW_CHARS, id: str | None = None) -> None:
        super().__init__(id=id, classes="boxed")
        self.border_title = title
        self.lines: Sequence[Part] = []
        self._most = most
        self._lay_out: Layout = lambda width: []
        self._subject: object = None

    def show(self, subject: object, read: Callable[[], str]) -> None:
        """Show what `read` returns. While the subject stays the same, so does the reader's place."""
        self.show_lines(subject, lambda width: wrapped(read(), width, self._most))

    def show_lines(self, subject: object, lay_out: Layout) -> None:
        if subject != self._subject:
            self._subject, self._lay_out = subject, lay_out
            self.scroll_home(animate=False, immediate=True)
            self.on_resize()

    def on_resize(self) -> None:
        if self.size.width:
            self._prepare(self._lay_out, max(2, self.size.width - 1))

    @work(thread=True, exclusive=True, description="lay out")  # By default, Textual would repr every argument.
    def _prepare(self, lay_out: Layout, width: int) -> None:
        try:
            lines = lay_out(width)
        except CtxladderError as error:
            lines = wrapped(error.message, width)
        if not get_current_worker().is_cancelled:
            self.call_later(self._set, lay_out, lines)

    def _set(self, lay_out: Layout, lines: Sequence[Part]) -> None:
        if lay_out is self._lay_out:
            self.lines, self.virtual_size = lines, Size(0, len(lines))
            self.refresh()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        return self.strip(self.lines[index] if index < len(self.lines) else "", self.size.width)


def fit_to_terminal(screen: Screen[Any]) -> None:
    """Textual sets the classes of a screen's breakpoints only after it has drawn the screen once without them."""
    app = screen.app
    horizontal = screen.HORIZONTAL_BREAKPOINTS or app.HORIZONTAL_BREAKPOINTS
    vertical = screen.VERTICAL_BREAKPOINTS or app.VERTICAL_BREAKPOINTS
    for size, breakpoints in zip(app.size, (horizontal, vertical), strict=True):
        if breakpoints:
            screen.add_class(max(point for point in breakpoints if point[0] <= size)[1])
