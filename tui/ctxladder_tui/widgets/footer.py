"""Textual's footer, without its habit of building itself again at every change of focus."""

from textual.screen import Screen
from textual.widgets import Footer


class SteadyFooter(Footer):
    """Building it costs more than drawing a whole tab, and most changes of focus leave its keys as they are."""

    _keys: object = None

    def bindings_changed(self, screen: Screen[object]) -> None:
        keys = [(active.binding, active.enabled) for active in screen.active_bindings.values() if active.binding.show]
        if keys != self._keys and screen.app.app_focus:
            self._keys = keys
            super().bindings_changed(screen)
