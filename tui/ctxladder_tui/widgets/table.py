"""Rows in a box, under column headings. Narrow terminals get fewer columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from ctxladder_tui.widgets.drawing import MUTED, Part, cell, line
from ctxladder_tui.widgets.panel import Panel
from ctxladder_tui.widgets.rows import Rows

T = TypeVar("T")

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
