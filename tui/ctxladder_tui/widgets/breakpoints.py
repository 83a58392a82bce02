"""Gives a screen the layout for its size from the first frame on."""

from typing import Any

from textual.screen import Screen


def fit_to_terminal(screen: Screen[Any]) -> None:
    """Textual sets the classes of a screen's breakpoints only after it has drawn the screen once without them."""
    app = screen.app
    horizontal = screen.HORIZONTAL_BREAKPOINTS or app.HORIZONTAL_BREAKPOINTS
    vertical = screen.VERTICAL_BREAKPOINTS or app.VERTICAL_BREAKPOINTS
    for size, breakpoints in zip(app.size, (horizontal, vertical), strict=True):
        if breakpoints:
            screen.add_class(max(point for point in breakpoints if point[0] <= size)[1])
