"""A line of input whose keys act in the order in which they were typed."""

from textual import events
from textual.binding import Binding
from textual.widgets import Input

_ACTIONS = {binding.key: binding.action for binding in Binding.make_bindings(Input.BINDINGS)}


class LineInput(Input):
    """Textual inserts a character at once, but runs a key such as Ctrl-U only when it has bubbled up to the app.

    In a burst, it would then delete what was typed after it.
    """

    async def on_key(self, event: events.Key) -> None:
        if action := _ACTIONS.get(event.key):
            event.stop()
            await self.run_action(action)
