"""A list with a cursor that draws only its visible rows, so that its length costs nothing; and a table of them.

Narrow terminals get fewer columns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.style import Style

from ctxladder_tui.widgets.drawing import MAIN, MUTED, Part, cell, line
from ctxladder_tui.widgets.panels import Lines, Panel, in_order

T = TypeVar("T")


class Rows(Lines, Generic[T], can_focus=True):
    COMPONENT_CLASSES = {"rows--cursor"}
    BINDING_GROUP_TITLE = "Lists"
    BINDINGS = [
        *in_order(
            Binding("down,j", "move(1)", "down", False, id="list.down", tooltip="Move down in the list; or j."),
            Binding("up,k", "move(-1)", "up", False, id="list.up", tooltip="Move up; or k."),
            Binding("pagedown", "page(1)", "page down", False, id="list.page-down", tooltip="Move down a page."),
            Binding("pageup", "page(-1)", "page up", False, id="list.page-up", tooltip="Move up a page."),
            Binding("g,home", "jump(0)", "top", False, id="list.top", tooltip="Go to the top of the list."),
            Binding("G,end", "jump(-1)", "bottom", False, id="list.bottom", tooltip="Go to its bottom."),
        ),
        Binding("enter", "choose", show=False),  # A screen's own binding for it goes first.
    ]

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
        self.anchor_at: int | None = None
        """The other end of the selected range, while there is one."""
        self.when_empty = ""

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    @property
    def selected(self) -> range:
        """The indexes of the selected range, or else that of the cursor."""
        ends = self.cursor, self.cursor if self.anchor_at is None else self.anchor_at
        return range(min(ends), min(max(ends) + 1, len(self.items)))

    def select_from(self, index: int | None) -> None:
        self.anchor_at = index
        self.refresh()

    @property
    def row_width(self) -> int:
        return self.scrollable_content_region.width - 2

    def show(self, items: Sequence[T], cursor: int | None = None) -> None:
        """Replace the items. If the cursor's item has moved, the view moves with it."""
        cursor = self.cursor if cursor is None else cursor
        top = self.scroll_offset.y + cursor - self.cursor if self.scroll_offset.y else 0
        if len(items) != len(self.items):
            self.anchor_at = None
        self.items = items
        self.virtual_size = Size(0, len(items))
        self.set_scroll(None, max(0, min(top, len(items) - self.size.height)))
        self.move_to(cursor)
        self.refresh()

    def move_to(self, index: int) -> None:
        before, self.cursor = self.cursor, max(0, min(index, len(self.items) - 1))
        self.on_resize()
        if self.anchor_at is None:
            self.refresh_line(before)
            self.refresh_line(self.cursor)
        else:
            self.refresh()
        self.post_message(self.Moved(self))

    def on_resize(self) -> None:
        if self.size.height:
            self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, force=True, immediate=True)

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        if index >= len(self.items):
            note = self.when_empty if y == 0 and not self.items else ""
            return self.strip(line("  ", (note, MUTED)), self.row_width + 2)
        row = line(self.gutter_of(index), self._draw(self.items[index], self.row_width))
        return self.strip(row, self.row_width + 2, self.ground_of(index))

    def gutter_of(self, index: int) -> Part:
        return "▸ " if index == self.cursor else ("┃ ", MAIN) if index in self.selected else "  "

    def ground_of(self, index: int) -> Style:
        return self.get_visual_style("rows--cursor") if index in self.selected else self.visual_style

    def index_at(self, y: int) -> int:
        return self.scroll_offset.y + y

    def point_at(self, index: int, y: int) -> None:
        self.move_to(index)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := self.index_at(offset.y)) < len(self.items):
            self.point_at(index, offset.y)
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


_BESIDE_A_ROW = 3
"""The cursor's mark and the scroll bar."""
_ROOMY = 110


@dataclass(frozen=True)
class Column(Generic[T]):
    heading: str
    draw: Callable[[T], Part]
    width: int | None = None
    """One column has none, and takes what is left."""
    right: bool = False
    shown_from: int = 0
    shown_below: int = 1_000_000

    def fit(self, part: Part, rest: int) -> Content:
        text, width = line(part), rest if self.width is None else self.width
        return cell(text.pad_left(max(0, width - text.cell_length)) if self.right else text, width)


class Table(Vertical, Generic[T]):
    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id, classes="boxed")
        self.rows: Rows[T] = Rows(lambda item, width: self._across(lambda column: column.draw(item), width))
        self._heading = Panel()
        self._columns: Sequence[Column[T]] = ()

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self.rows

    def show(self, items: Sequence[T], columns: Sequence[Column[T]], cursor: int | None = None) -> None:
        self._columns = columns
        self.rows.show(items, cursor)
        self._heading.show(self._draw_heading)

    def _draw_heading(self, width: int) -> Content:
        return line("  ", self._across(lambda column: (column.heading, MUTED), width - _BESIDE_A_ROW))

    def _across(self, part_of: Callable[[Column[T]], Part], width: int) -> Content:
        columns = [column for column in self._columns if column.shown_from <= width < column.shown_below]
        gap = "  " if width >= _ROOMY else " "
        rest = width - sum(column.width or 0 for column in columns) - len(gap) * (len(columns) - 1)
        return Content(gap).join(column.fit(part_of(column), rest) for column in columns)
