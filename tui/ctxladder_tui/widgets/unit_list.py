"""How the Inventory tab sorts, filters and draws its units."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from textual.content import Content

from ctxladder_core.facade.basics import Progress, reporting
from ctxladder_core.facade.protocols import Unit, UnitKind
from ctxladder_core.facade.workbench import Units, View
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import BAD, MAIN, MUTED, WARN, Part, cell, line

SORTS: dict[str, Callable[[Unit, View], int | str]] = {
    "in order": lambda unit, view: 0,
    "largest first": lambda unit, view: -unit.tokens,
    "by kind": lambda unit, view: unit.kind,
    "by fate": lambda unit, view: view.fate(unit),
}
FILTERS: dict[str, Callable[[Unit, View, Collection[str]], bool]] = {
    "all": lambda unit, view, marked: True,
    "the person's": lambda unit, view, marked: unit.authority == "USER",
    "evidence": lambda unit, view, marked: unit.authority == "EVIDENCE",
    "errors": lambda unit, view, marked: unit.kind is UnitKind.ERROR,
    "protected": lambda unit, view, marked: bool(unit.protected_reasons),
    "shrunk": lambda unit, view, marked: view.fate(unit) not in ("stays", ""),
    "marked": lambda unit, view, marked: unit.id in marked,
}
_WIDE = 110


@dataclass(frozen=True)
class Listing:
    sort: str = "in order"
    filter: str = "all"
    search: str = ""

    def __str__(self) -> str:
        return " · ".join(filter(None, (self.filter, self.search and f'with "{self.search}"', self.sort)))

    def select(self, units: Units, view: View, marked: Collection[str], progress: Progress) -> list[Unit]:
        """A search reads the whole content of each unit that its other fields do not match."""
        passes, key, words = FILTERS[self.filter], SORTS[self.sort], self.search.casefold()
        chosen = []
        for unit in reporting(units.snapshot.units, progress, 64):
            if passes(unit, view, marked) and (
                not words
                or words in f"{unit.id} {unit.kind} {unit.label}".casefold()
                or words in units.read(unit).casefold()
            ):
                chosen.append(unit)
        return sorted(chosen, key=lambda unit: key(unit, view))


def heading(width: int) -> Content:
    return _columns(
        width,
        "MARK",
        "KIND",
        "TOKENS",
        "AUTHORITY",
        "PROTECTED" if width >= _WIDE else "PROT",
        "FATE",
        "WHAT",
    ).stylize(MUTED)


def unit_row(unit: Unit, action: str, refused: bool, view: View, width: int) -> Content:
    fate = view.fate(unit)
    protection = ", ".join(unit.protected_reasons).lower().replace("_", " ")
    is_result = unit.source["type"] == "result"
    return _columns(
        width,
        (
            f"{'✗' if refused else '●'} {action.lower()[: None if width >= _WIDE else 5]}" if action else "",
            BAD if refused else MAIN,
        ),
        unit.kind.lower().replace("_", " "),
        f"{unit.tokens:,}",
        (unit.authority.lower().replace("_", " "), MUTED),
        (protection if width >= _WIDE else "yes" * bool(protection), WARN),
        (fate, MUTED if fate == "stays" else WARN),
        line(("↳ " * is_result, MUTED), phrases.label(unit.label, view.inspection.report.session)),
    )


def _columns(
    width: int, mark: Part, kind: Part, tokens: str, authority: Part, protected: Part, fate: Part, what: Part
) -> Content:
    sizes = (13, 16, 15, 17) if width >= _WIDE else (7, 13, 9, 4)
    cells = [cell(part, size) for part, size in zip((mark, kind, authority, protected), sizes, strict=True)]
    return Content(" ").join([*cells[:2], line(f"{tokens:>7}"), *cells[2:], cell(fate, 8), line(what)])
