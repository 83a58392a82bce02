"""Keys: which of them are actions, how they keep their order, and the footer that shows them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from textual import events
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Input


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


_ACTIONS = {binding.key: binding.action for binding in Binding.make_bindings(Input.BINDINGS)}


class LineInput(Input):
    """Textual inserts a character at once, but runs a key such as Ctrl-U only when it has bubbled up to the app.

    In a burst, it would then delete what was typed after it.
    """

    async def on_key(self, event: events.Key) -> None:
        if action := _ACTIONS.get(event.key):
            event.stop()
            await self.run_action(action)


class SteadyFooter(Footer):
    """Building it costs more than drawing a whole tab, and most changes of focus leave its keys as they are."""

    _keys: object = None

    def bindings_changed(self, screen: Screen[object]) -> None:
        keys = [(active.binding, active.enabled) for active in screen.active_bindings.values() if active.binding.show]
        if keys != self._keys and screen.app.app_focus:
            self._keys = keys
            super().bindings_changed(screen)
