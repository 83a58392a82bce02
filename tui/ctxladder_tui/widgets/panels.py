"""What every screen is made of: panels of text, the footer with its keys, and the layout for its size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from textual import events, work
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Size
from textual.screen import Screen
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual
from textual.widget import Widget
from textual.widgets import Footer, Input
from textual.worker import get_current_worker

from ctxladder_core.base.errors import CtxladderError
from ctxladder_tui.widgets.drawing import Part, cell, line, wrapped

_CACHED_LINES = 256
PREVIEW_CHARS = 8_000
WHOLE_CHARS = 4_000_000
Layout = Callable[[int], Sequence[Part]]
"""Gives the lines for a width. It may read files."""
_ACTIONS = {binding.key: binding.action for binding in Binding.make_bindings(Input.BINDINGS)}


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


def actions(bindings: Iterable[BindingType]) -> Iterator[Binding]:
    """The actions among `bindings`, each once, with the first of its keys."""
    seen: set[str | None] = {None}
    for binding in Binding.make_bindings(bindings):
        if binding.id not in seen:
            seen.add(binding.id)
            yield binding


def in_order(*bindings: Binding) -> list[BindingType]:
    """Make keys act as they arrive. Otherwise one that is typed ahead can overtake the dialog that it was for."""
    return [replace(binding, priority=True) for binding in bindings]


class LineInput(Input):
    """Textual inserts a character at once, but runs a key such as Ctrl-U only when it has bubbled up to the app.

    In a burst, it would then delete what was typed after it.
    """

    async def on_key(self, event: events.Key) -> None:
        if action := _ACTIONS.get(event.key):
            event.stop()
            await self.run_action(action)

    def on_paste(self, event: events.Paste) -> None:
        """Textual would keep only the first line."""
        event.text = " ".join(event.text.splitlines())


class SteadyFooter(Footer):
    """Building it costs more than drawing a whole tab, and most changes of focus leave its keys as they are."""

    _keys: object = None

    def bindings_changed(self, screen: Screen[object]) -> None:
        keys = [(active.binding, active.enabled) for active in screen.active_bindings.values() if active.binding.show]
        if keys != self._keys and screen.app.app_focus:
            self._keys = keys
            super().bindings_changed(screen)
