"""The line of keys at the bottom of a screen. Each can be clicked."""

from collections.abc import Iterable, Iterator

from textual.binding import Binding, BindingType
from textual.content import Content

from ctxladder_tui.bindings import in_order as in_order
from ctxladder_tui.widgets.drawing import MUTED, line
from ctxladder_tui.widgets.panel import Panel


def described(bindings: Iterable[BindingType]) -> Iterator[tuple[str, Binding]]:
    """The bindings that have a description, each with its key as people know it."""
    for binding in bindings:
        if isinstance(binding, Binding) and binding.description:
            yield binding.key_display or binding.key.partition(",")[0], binding


class Keys(Panel):
    def offer(self, *groups: Iterable[BindingType]) -> None:
        """Show the keys that fit, in this order, and always the app's own."""
        wanted, always = _hints(binding for group in groups for binding in group), _hints(self.app.BINDINGS)

        def draw(width: int) -> Content:
            hints = list(wanted)
            while hints and sum(hint.cell_length + 2 for hint in hints + always) > width + 2:
                hints.pop()
            return Content("  ").join(hints + always)

        self.show(draw)


def _hints(bindings: Iterable[BindingType]) -> list[Content]:
    return [
        line((key, "bold $text-accent"), (f" {binding.description}", MUTED)).stylize(
            f"@click=app.simulate_key({binding.key.partition(',')[0]!r})"
        )
        for key, binding in described(bindings)
        if binding.show
    ]
