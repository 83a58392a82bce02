"""A widget that draws itself line by line, and so only what is visible."""

from textual.cache import LRUCache
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

from ctxladder_tui.widgets.drawing import Part, cell, line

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
