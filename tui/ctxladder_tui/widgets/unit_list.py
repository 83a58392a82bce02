"""How the Inventory tab sorts and filters its units."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from ctxladder_core.facade.basics import Progress, reporting
from ctxladder_core.facade.workbench import Fate, Unit, View

_SORTS: dict[str, Callable[[Unit, View], int | str]] = {
    "in order": lambda unit, view: 0,
    "largest first": lambda unit, view: -unit.tokens,
    "by kind": lambda unit, view: unit.kind,
    "by fate": lambda unit, view: view.fate_of_unit(unit) or "",
}
_FILTERS: dict[str, Callable[[Unit, View, Collection[str]], bool]] = {
    "all": lambda unit, view, marked: True,
    "yours": lambda unit, view, marked: unit.authority == "USER",
    "output": lambda unit, view, marked: unit.authority == "EVIDENCE",
    "errors": lambda unit, view, marked: unit.kind == "ERROR",
    "protected": lambda unit, view, marked: bool(unit.protected_reasons),
    "shrunk": lambda unit, view, marked: view.fate_of_unit(unit) not in (Fate.STAYS, None),
    "marked": lambda unit, view, marked: unit.id in marked,
}


@dataclass(frozen=True)
class Listing:
    sort: str = "in order"
    filter: str = "all"
    search: str = ""

    def __str__(self) -> str:
        return " · ".join(filter(None, (self.filter, self.search and f'with "{self.search}"', self.sort)))

    def next_sort(self) -> Self:
        return replace(self, sort=_after(self.sort, _SORTS))

    def next_filter(self) -> Self:
        return replace(self, filter=_after(self.filter, _FILTERS))

    def select(self, units: Sequence[Unit], view: View, marked: Collection[str], progress: Progress) -> list[Unit]:
        """A search reads the whole content of each unit that its other fields do not match."""
        passes, key, words = _FILTERS[self.filter], _SORTS[self.sort], self.search.casefold()
        chosen = []
        for unit in reporting(units, progress, 32):
            if passes(unit, view, marked) and (
                not words
                or words in f"{unit.id} {unit.kind} {unit.label}".casefold()
                or words in view.read(unit).casefold()
            ):
                chosen.append((key(unit, view), unit))
        return [unit for _, unit in sorted(chosen, key=lambda pair: pair[0])]


def _after(name: str, names: Iterable[str]) -> str:
    cycle = list(names)
    return cycle[(cycle.index(name) + 1) % len(cycle)]
