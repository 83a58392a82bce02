"""The budget, as a handle that can be dragged."""

from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from ctxladder_core.facade.basics import rounded
from ctxladder_tui.widgets.drawing import FAINT, MAIN, MUTED, hints, line

_LEFT = 14
_KEYS = hints(("+ -", "or drag"), ("b", "type it"))
_RIGHT = 7 + _KEYS.cell_length


class BudgetSlider(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Dragged(Message):
        budget: int

    _budget = _most = 1

    def show(self, budget: int, window: int) -> None:
        self._budget = budget
        if self.app.mouse_captured is not self:  # The scale holds still under the hand.
            self._most = max(budget, window)
        self.refresh()

    @property
    def _track(self) -> int:
        return max(2, self.size.width - _LEFT - _RIGHT)

    def render(self) -> Content:
        at = round(self._budget / self._most * (self._track - 1))
        return line(
            ("budget ", MUTED), (f"{rounded(self._budget):<{_LEFT - 7}}", "bold"),
            ("━" * at + "●", MAIN), ("━" * (self._track - at - 1), FAINT),
            (f" {rounded(self._most):<6}", MUTED), _KEYS,
        )  # fmt: skip

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if 0 <= self._column(event) < self._track:
            self.capture_mouse()
            self.on_mouse_move(event)

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self.app.mouse_captured is self:
            share = max(0.5, min(self._column(event), self._track - 1)) / (self._track - 1)
            budget = max(1, min(self._most, int(float(f"{share * self._most:.2g}"))))
            if budget != self._budget:
                self.show(budget, self._most)
                self.post_message(self.Dragged(budget))

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _column(self, event: events.MouseEvent) -> int:
        return event.screen_x - self.content_region.x - _LEFT
