"""The small dialogs: a question, a confirmation, a reader, and a passing message."""

from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping, Sequence

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.dom import DOMNode
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.text import one_line
from ctxladder_tui.widgets.drawing import BAD, MUTED, Part, block, line
from ctxladder_tui.widgets.keys import LineInput
from ctxladder_tui.widgets.panels import WHOLE_CHARS, Page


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
        except (CtxladderError, ArgumentTypeError) as error:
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
