"""What the inspector's tabs have in common."""

from textual.containers import Container

from ctxladder_core.facade.workbench import View


class Tab(Container):
    """One page of the inspector. It is drawn only while it is the one on show."""

    def __init__(self, view: View) -> None:
        super().__init__(id=type(self).__name__.removesuffix("Tab").lower())
        self.view = view

    def show(self, view: View) -> None:
        self.view = view
        self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def take_focus(self) -> None:
        self.screen.set_focus(self.query(".main").first(), scroll_visible=False)
