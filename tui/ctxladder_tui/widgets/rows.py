"""A list with a cursor that draws only its visible rows, so that its length costs nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from ctxladder_tui.widgets.drawing import MUTED, cell, line
from ctxladder_tui.widgets.keys import in_order

T = TypeVar("T")


class Rows(ScrollView, Generic[T], can_focus=True):
    COMPONENT_CLASSES = {"rows--cursor"}
    BINDINGS = in_order(
        Binding("down,j", "move(1)", "move", key_display="↑↓ j k", show=False, tooltip="Move in the list."),
        Binding("up,k", "move(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("pageup", "page(-1)"),
        Binding("home,g", "jump(0)", "ends", key_display="g G", show=False, tooltip="Go to its top or bottom."),
        Binding("end,G", "jump(-1)"),
        Binding("enter", "choose"),
    )

    @dataclass
    class Moved(Message):
        rows: "Rows[Any]"

        @property
        def control(self) -> "Rows[Any]":
            return self.rows

    class Chosen(Moved):
        pass

    def __init__(self, draw: Callable[[T, int], Content], id: str | None = None) -> None:
        """`draw` is given an item and the width."""
        super().__init__(id=id)
        self._draw = draw
        self.items: Sequence[T] = ()
        self.cursor = 0
        self.when_empty = ""

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    @property
    def row_width(self) -> int:
        return self.scrollable_content_region.width - 2

    def show(self, items: Sequence[T], cursor: int | None = None) -> None:
        """Replace the items. If the cursor's item has moved, the view moves with it."""
        cursor = self.cursor if cursor is None else cursor
        top = self.scroll_offset.y + cursor - self.cursor if self.scroll_offset.y else 0
        self.items = items
        self.virtual_size = Size(0, len(items))
        self.set_scroll(None, max(0, min(top, len(items) - self.size.height)))
        self.move_to(cursor)

    def move_to(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self.items) - 1))
        self.on_resize()
        self.refresh()
        self.post_message(self.Moved(self))

    def on_resize(self) -> None:
        if self.size.height:
            self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, force=True, immediate=True)

    def render_line(self, y: int) -> Strip:
        index, style = self.scroll_offset.y + y, self.visual_style
        if index >= len(self.items):
            content = line("  ", (self.when_empty * (not self.items and y == 0), MUTED))
        elif index == self.cursor:
            content = line("▸ ", self._draw(self.items[index], self.row_width))
            style = self.get_visual_style("rows--cursor")
        else:
            content = line("  ", self._draw(self.items[index], self.row_width))
        width = self.row_width + 2
        strips = Visual.to_strips(self, cell(content, width), width, 1, style, apply_selection=False, pad=True)
        return strips[0] if strips else Strip.blank(width)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := self.scroll_offset.y + offset.y) < len(self.items):
            self.move_to(index)
            if event.chain == 2:
                self.action_choose()

    def action_move(self, by: int) -> None:
        self.move_to(self.cursor + by)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self.size.height - 1))

    def action_jump(self, index: int) -> None:
        self.move_to(index % max(1, len(self.items)))

    def action_choose(self) -> None:
        if self.items:
            self.post_message(self.Chosen(self))
