"""What the inspector's tabs share with their screen: the operator's choices, and the keys that mark a selection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from textual.binding import Binding
from textual.message import Message
from textual.widget import Widget
from textual.widgets import TabPane

from ctxladder_core.conversation.entry import Entry
from ctxladder_core.protocols.plan import Action
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.workbench_view import Marks, View, toggled
from ctxladder_tui.inspector import TabName
from ctxladder_tui.screens.dialogs import tell
from ctxladder_tui.widgets.drawing import BAD, MAIN, Part, hints
from ctxladder_tui.widgets.panels import in_order
from ctxladder_tui.widgets.rows import Rows


class Controls:
    def __init__(self, options: Options, marks: Marks, changed: Callable[[], None]) -> None:
        self.options = options
        self.marks = marks
        """While the options hold a plan file, these are its decisions."""
        self.changes = 0
        self._changed = changed
        self._earlier: list[tuple[Marks, Options]] = []

    def set(self, options: Options) -> None:
        self.options = options
        self.changes += 1
        self._changed()

    def mark(self, unit_ids: Sequence[str], action: Action) -> None:
        self.choose(toggled(self.marks, unit_ids, action))

    def choose(self, marks: Marks, plan: bytes | None = None) -> None:
        """Take these marks, or else this plan file."""
        self._earlier.append((self.marks, self.options))
        self.marks = marks
        self.set(replace(self.options, plan=plan))

    def undo(self) -> bool:
        """Go back to the marks before the last change, if there was one."""
        if not self._earlier:
            return False
        self.marks, options = self._earlier.pop()
        self.set(replace(self.options, plan=options.plan))
        return True


class InspectorTab(TabPane):
    """One page of the inspector. It is drawn only while it is the one on show."""

    NAME: ClassVar[TabName]
    TITLE: ClassVar[str]

    @dataclass
    class Reveal(Message):
        """The operator wants to see an entry in its conversation."""

        entry: Entry

    def __init__(self, number: int, view: View, controls: Controls) -> None:
        super().__init__(f"{number} {self.TITLE}", id=self.NAME)
        self.view, self.controls = view, controls
        self._drawn: tuple[View | None, int] = None, 0

    def show(self, view: View) -> None:
        """What is already drawn is left as it is, so that going back to a tab costs little."""
        if view is not self._drawn[0]:
            self.view = view
            self.draw()
        elif self.controls.changes != self._drawn[1]:
            self.draw_choices()
        self._drawn = view, self.controls.changes

    def draw(self) -> None:
        raise NotImplementedError

    def draw_choices(self) -> None:
        """Show at once what the operator has changed, ahead of the view that follows from it."""

    @property
    def main(self) -> Widget:
        """The widget that gets the keys when the tab is opened."""
        raise NotImplementedError

    def step_back(self) -> bool:
        """Let Esc close something inside the tab. Return whether it did."""
        return False


MARK_HINTS = hints(("c", "cut"), ("x", "move out"), ("d", "remove"), ("v", "range"), ("u", "undo"))
_WORDS = {
    Action.KEEP: "keep",
    Action.COMPRESS: "cut",
    Action.EXTERNALIZE: "move out",
    Action.EVICT: "remove",
    Action.PROMOTE_PROPOSAL: "promote",
}


class MarkingTab(InspectorTab):
    BINDING_GROUP_TITLE = "Marking, in the Overview, the Inventory and the Conversation"
    BINDINGS = in_order(
        Binding("space", "mark('KEEP')", "keep", id="mark.keep", tooltip="Keep it word for word. Again: unmark."),
        Binding("c", "mark('COMPRESS')", "cut", False, id="mark.cut", tooltip="Cut it to a quarter (COMPRESS)."),
        Binding(
            "x", "mark('EXTERNALIZE')", "move out", False, id="mark.move-out",
            tooltip="Leave a placeholder that recalls it (EXTERNALIZE).",
        ),
        Binding("d", "mark('EVICT')", "remove", False, id="mark.remove", tooltip="Leave nothing of it (EVICT)."),
        Binding("v", "range", "range", False, id="mark.range", tooltip="Start a range here: move, then mark it."),
        Binding("A", "select_all", "select all", False, id="mark.all", tooltip="Select all that the list shows."),
    )  # fmt: skip

    @property
    def main(self) -> Rows[Any]:
        raise NotImplementedError

    def selected_units(self) -> Sequence[str]:
        """The ids of the units that a mark would go on."""
        raise NotImplementedError

    def draw_choices(self) -> None:
        for rows in self.query(Rows):
            rows.refresh()

    def action_mark(self, action: str) -> None:
        if unit_ids := self.selected_units():
            self.controls.mark(unit_ids, Action(action))
        elif self.main.items:
            tell(self, "There is nothing here to mark: the session's own agent no longer sends it, or no export does.")
        self.main.select_from(None)

    def action_range(self) -> None:
        self.main.select_from(self.main.cursor if self.main.anchor_at is None else None)

    def action_select_all(self) -> None:
        self.main.move_to(0)
        self.main.select_from(len(self.main.items) - 1 if self.main.items else None)

    def step_back(self) -> bool:
        had_range = self.main.anchor_at is not None
        self.main.select_from(None)
        return had_range

    def mark_on(self, unit_ids: Sequence[str]) -> Part:
        """The word for the mark that one of these units has, if one has."""
        for unit in unit_ids:
            mark, objection = self.view.standing(unit, self.controls.marks)
            if mark:
                return (f"✗ {_WORDS[mark.action]}", BAD) if objection else (f"● {_WORDS[mark.action]}", MAIN)
        return ""
