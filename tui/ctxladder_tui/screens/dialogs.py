"""The small dialogs: a question, a confirmation, a reader, a passing message, the help page and the palette.

The last two are built from the bindings of the screen below.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from textual import on
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.dom import DOMNode
from textual.message import Message
from textual.screen import ModalScreen, Screen
from textual.widgets import Button, Input, OptionList, Static
from textual.worker import Worker

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.text import one_line
from ctxladder_tui.widgets.drawing import BAD, MUTED, Part, beside, block, cell, line
from ctxladder_tui.widgets.panels import WHOLE_CHARS, LineInput, Page, Panel, actions


def tell(node: DOMNode, news: str | CtxladderError) -> None:
    """Show a passing message. Any thread may call this."""
    if isinstance(news, CtxladderError):
        node.app.notify(one_line(news.message), severity="error", markup=False, timeout=10)
    else:
        node.app.notify(one_line(news), markup=False)


class Dialog(ModalScreen[bool]):
    """It closes once. A key that was typed ahead may reach it after that, and would close the screen below."""

    def action_close(self, agreed: bool = False) -> None:
        if self.is_active:
            self.dismiss(agreed)


class AskScreen(Dialog):
    """Asks for one line, and stays, with the reason, until `accept` takes it."""

    BINDINGS = [Binding("escape", "close")]

    def __init__(self, question: str, value: str, accept: Callable[[str], None]) -> None:
        super().__init__()
        self._question, self._value, self._accept = question, value, accept

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = self._question
            yield LineInput(self._value, compact=True)
            yield Static(line(("enter accepts, esc cancels", MUTED)))

    def on_mount(self) -> None:
        self.set_focus(self.query_one(Input))

    @on(Input.Submitted)
    def _submitted(self, event: Input.Submitted) -> None:
        if not self.is_active:
            return
        try:
            self._accept(event.value.strip())
        except (CtxladderError, ValueError) as error:
            self.query_one(Static).update(line((str(error), BAD)))
        else:
            self.action_close()


class ConfirmScreen(Dialog):
    """Asks before something is deleted."""

    AUTO_FOCUS = ""
    BINDINGS = [Binding("y", "close(True)"), Binding("escape,n,q", "close")]

    def __init__(self, question: str, lines: Sequence[Part], verb: str) -> None:
        super().__init__()
        self._question, self._lines, self._verb = question, lines, verb

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = self._question
            yield VerticalScroll(Static(block(self._lines)))
            with Horizontal(classes="buttons"):
                yield Button(f"y  {self._verb}", "error", action="screen.close(True)", compact=True)
                yield Button("esc  Keep it", action="screen.close", compact=True)


class ReaderScreen(Dialog):
    """Whole texts, side by side."""

    BINDINGS = [Binding("escape,enter,q", "close")]

    def __init__(self, pages: Mapping[str, Callable[[], str]]) -> None:
        super().__init__()
        self._pages = pages

    def compose(self) -> ComposeResult:
        with Horizontal():
            for title, read in self._pages.items():
                page = Page(title, WHOLE_CHARS)
                page.border_subtitle = "esc closes"
                page.call_after_refresh(page.show, title, read)
                yield page


_WORDS = {
    "~": "An estimate. Only a figure that the agent reported is exact.",
    "?": "Provisional: only the start and the end of the session were read.",
    "window": "How many tokens the model can take at once. ┃ marks where it counts as full.",
    "turn": "One prompt, and all that the agent did about it.",
    "export": "A new, smaller session for an agent to resume. The original is never changed.",
    "thread": "A session and all its exports. +2 counts those that are folded under the latest.",
    "budget": "The most history that an export gets.",
    "ladder": "The steps, or rungs, that fit the history into the budget.",
    "unit": "One entry of the history, which you can mark: keep, cut, move out or remove.",
    "note": "The last text of an export. It tells the next model where the work stands.",
    "gate": "Whether the window is so full that the work should be handed over, and whether that is safe now.",
    "capsule": "A short, hashed summary for a program that runs agents. An export needs none.",
    "cold return": "A request after a break. The cache has expired, so it pays in full for the history.",
    "weighted": "Tokens at their list prices, where an input token is 1 and a cached one about 0.1.",
}


class HelpScreen(Dialog):
    BINDINGS = [Binding("escape,question_mark,f1,q", "close")]

    def __init__(self, below: Screen[object]) -> None:
        super().__init__()
        self._groups: dict[str, list[BindingType]] = {}
        for node in (below, *below.query("*"), below.app):
            for own in map(vars, type(node).__mro__):
                if any(actions(own.get("BINDINGS", ()))):
                    title = own.get("BINDING_GROUP_TITLE") or node.BINDING_GROUP_TITLE or "This screen"
                    self._groups.setdefault(title, []).extend(own["BINDINGS"])

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Help", "↑↓ scroll · esc closes"
            yield Panel()

    def on_mount(self) -> None:
        self.query_one(Panel).show(lambda width: block(self._lines(width)))

    def _lines(self, width: int) -> Iterator[Part]:
        for name, bindings in self._groups.items():
            yield (name, "bold")
            for binding in actions(bindings):
                key = cell((self.app.get_key_display(binding), "bold $text-accent"), 7)
                yield from beside(line("  ", key, cell(binding.description, 15)), (binding.tooltip, MUTED), width)
            yield ""
        yield ("Words", "bold")
        for word, meaning in _WORDS.items():
            yield from beside(line("  ", cell(word, 13)), (meaning, MUTED), width)


class Palette(CommandPalette):
    @on(Input.Submitted)
    @on(OptionList.OptionSelected)
    def _choose_once(self, event: Message) -> None:
        """A second Enter would run the action again."""
        event.prevent_default(not self.is_active)

    def dismiss(self, result: None = None) -> AwaitComplete:
        """A second Esc would close the screen below."""
        return super().dismiss() if self.is_active else AwaitComplete()

    def _action_command_list(self, action: str) -> None:
        """A page cannot be turned in a list that has just been refilled, and is not laid out yet."""
        with suppress(LookupError):
            super()._action_command_list(action)

    def run_worker(self, work: Any, *arguments: Any, **settings: Any) -> Worker[Any]:
        """A search for a late letter finds the list of commands gone."""
        settings["exit_on_error"] = False
        return super().run_worker(work, *arguments, **settings)
