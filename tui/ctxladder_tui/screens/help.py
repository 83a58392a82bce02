"""The help page, built from the bindings of the screen below it."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Static

from ctxladder_tui.bindings import actions
from ctxladder_tui.widgets.drawing import MUTED, Part, block, cell, line

_WORDS = {
    "~": "An estimate. Only the host's own figure is EXACT.",
    "pressure": "The tokens in use, against the window. ┃ is the threshold.",
    "gate": "Whether a host should hand the work over now. Export needs only a safe boundary.",
    "budget": "The most history that the new session gets.",
    "ladder": "The steps that fit the history into the budget.",
    "capsule": "A short, hashed hand-over note for a host.",
}


class HelpScreen(ModalScreen[None]):
    BINDINGS = [Binding("escape,question_mark,f1,q", "dismiss")]

    def __init__(self, below: Screen[object]) -> None:
        super().__init__()
        self._groups: dict[str, list[BindingType]] = {}
        for node in (below, *below.query("*"), below.app):
            if any(actions(node.BINDINGS)):
                title = node.BINDING_GROUP_TITLE or ("This screen" if node is below else "In a list or a text")
                self._groups.setdefault(title, []).extend(node.BINDINGS)

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Help", "↑↓ scroll · esc closes"
            yield Static(block(self._lines()))

    def _lines(self) -> Iterator[Part]:
        for name, bindings in self._groups.items():
            yield (name, "bold")
            for binding in actions(bindings):
                yield line(
                    "  ",
                    cell((self.app.get_key_display(binding), "bold $text-accent"), 9),
                    cell(binding.description, 15),
                    (binding.tooltip, MUTED),
                )
            yield ""
        yield ("Words", "bold")
        yield from (line("  ", cell(word, 9), (meaning, MUTED)) for word, meaning in _WORDS.items())
