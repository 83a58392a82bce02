"""What the operator has chosen so far. The screen and its tabs share it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ctxladder_core.facade.basics import Options
from ctxladder_core.facade.workbench import Action, Marks, toggled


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
