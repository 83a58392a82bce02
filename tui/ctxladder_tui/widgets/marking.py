"""The keys that mark what is selected, in any tab that has something to select."""

from collections.abc import Sequence
from typing import Any

from textual.binding import Binding

from ctxladder_core.facade.workbench import Action
from ctxladder_tui.bindings import in_order
from ctxladder_tui.screens.dialogs import tell
from ctxladder_tui.widgets.drawing import BAD, MAIN, Part, hints
from ctxladder_tui.widgets.rows import Rows
from ctxladder_tui.widgets.tab import InspectorTab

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
