"""A binding with an id is an action: the command palette offers it, and the help page explains it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from textual.binding import Binding, BindingType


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
