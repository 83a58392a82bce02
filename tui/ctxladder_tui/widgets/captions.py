"""What an entry is, and what becomes of it, in people's words."""

from textual.content import Content

from ctxladder_core.facade.basics import clip
from ctxladder_core.facade.workbench import Absence, Act, Entry, Fate, Kind, View
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import BAD, MAIN, MUTED, WARN, line

_KINDS = {
    Kind.PROMPT: ("you", f"bold {MAIN}"),
    Kind.REPLY: ("reply", "bold $part-4"),
    Kind.RESULT: ("result", "$part-6"),
    Kind.IMAGE: ("image", "$part-7"),
    Kind.NOTE: ("note", "$part-8"),
    Kind.SUMMARY: ("summary", "bold $part-8"),
    Kind.MARKER: ("marker", "$part-8"),
    Kind.REASONING: ("thought", MUTED),
    Kind.BOILERPLATE: ("context", MUTED),
    Kind.OPAQUE: ("record", MUTED),
}
_ACTS = {Act.READ: "read", Act.EDIT: "edit", Act.RUN: "ran", Act.PLAN: "plan", Act.TASK: "task"}
_CALL_COLOUR = "$part-5"


def caption(entry: Entry, view: View, opening: str = "") -> Content:
    """`you Fix it`, `ran pytest`, `↳ ran pytest`. `opening` is the start of the text, if the caller has it."""
    item = view.item_of(entry) if entry.kind is Kind.RESULT else None
    if item and item.entry.kind is Kind.CALL:
        return line(("✗ " if entry.failed else "↳ ", BAD if entry.failed else "$part-6"), caption(item.entry, view))
    size = f"{entry.picture.width}x{entry.picture.height}" if entry.picture else ""
    subject = entry.subject if entry.kind is Kind.CALL else size or opening or entry.subject
    return line(verb(entry), " ", clip(phrases.label(subject[:1000], view.report.session), 200))


def verb(entry: Entry) -> tuple[str, str]:
    return (_ACTS.get(entry.act, entry.tool), _CALL_COLOUR) if entry.kind is Kind.CALL else _KINDS[entry.kind]


def fate_word(fate: Fate | Absence) -> tuple[str, str]:
    if fate is Fate.STAYS:
        return "kept", MUTED
    return fate.value, MUTED if isinstance(fate, Absence) else WARN
