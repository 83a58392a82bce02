"""A body of text, read and wrapped in a worker."""

from collections.abc import Callable

from rich.cells import chop_cells
from rich.segment import Segment
from textual import work
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.worker import get_current_worker

from ctxladder_core.facade.basics import CtxladderError
from ctxladder_tui.sanitize import sanitize

PREVIEW_CHARS = 8_000
WHOLE_CHARS = 4_000_000


class Page(ScrollView, can_focus=True):
    BINDINGS = [
        Binding("j", "scroll_down"),
        Binding("k", "scroll_up"),
        Binding("g", "scroll_home"),
        Binding("G", "scroll_end"),
        Binding("space", "page_down"),
    ]

    def __init__(self, title: str = "", most: int = PREVIEW_CHARS, id: str | None = None) -> None:
        super().__init__(id=id, classes="boxed")
        self.border_title = title
        self.lines: list[str] = []
        self._most = most
        self._read: Callable[[], str] = str
        self._subject: object = None

    def show(self, subject: object, read: Callable[[], str]) -> None:
        """Show what `read` returns. While the subject stays the same, so does the reader's place."""
        if subject != self._subject:
            self._subject, self._read = subject, read
            self.scroll_home(animate=False, immediate=True)
            self.on_resize()

    def on_resize(self) -> None:
        if self.size.width:
            self._wrap(self._read, max(2, self.size.width - 1))

    @work(thread=True, exclusive=True, description="wrap")  # By default, Textual would repr every argument.
    def _wrap(self, read: Callable[[], str], width: int) -> None:
        try:
            text = read()
        except CtxladderError as error:
            text = error.message
        if len(text) > self._most:
            text = f"{text[: self._most]}\n… and {len(text) - self._most:,} more characters"
        rows = sanitize(text).expandtabs(4).split("\n")
        lines = [piece for row in rows for piece in _wrapped(row, width)]
        if not get_current_worker().is_cancelled:
            self.call_later(self._set, read, lines)

    def _set(self, read: Callable[[], str], lines: list[str]) -> None:
        if read is self._read:
            self.lines, self.virtual_size = lines, Size(0, len(lines))
            self.refresh()

    def render_line(self, y: int) -> Strip:
        index, style = self.scroll_offset.y + y, self.rich_style
        text = self.lines[index] if index < len(self.lines) else ""
        return Strip([Segment(text, style)]).adjust_cell_length(self.size.width, style)


def _wrapped(row: str, width: int) -> list[str]:
    """Break after a space where there is one near the edge."""
    pieces, start = [], 0
    while start < len(row):
        piece = chop_cells(row[start : start + width], width)[0] or row[start]
        if start + len(piece) < len(row):
            piece = piece[: piece.rfind(" ", width // 2) + 1] or piece
        pieces.append(piece)
        start += len(piece)
    return pieces or [""]
