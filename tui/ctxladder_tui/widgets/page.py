"""A body of text, read and laid out in a worker."""

from collections.abc import Callable, Sequence

from textual import work
from textual.binding import Binding
from textual.geometry import Size
from textual.strip import Strip
from textual.worker import get_current_worker

from ctxladder_core.facade.basics import CtxladderError
from ctxladder_tui.widgets.drawing import Part
from ctxladder_tui.widgets.lines import Lines
from ctxladder_tui.widgets.wrapping import wrapped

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
