"""An entry in people's words: what it is, what becomes of it, and how it is laid out.

It reads the session, so it is for workers.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from textual.content import Content

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.text import clip, counted
from ctxladder_core.conversation.entry import Act, Entry, Kind
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.usecases.transcript import ItemText, Transcript, TranscriptItem
from ctxladder_core.usecases.workbench_view import Absence, View
from ctxladder_tui import phrases
from ctxladder_tui.widgets.drawing import BAD, MAIN, MUTED, WARN, Part, line, wrapped
from ctxladder_tui.widgets.formatting import code, diff, markdown
from ctxladder_tui.widgets.panels import WHOLE_CHARS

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


_FOLDED_LINES = {Kind.REPLY: 200, Kind.PROMPT: 30, Kind.CALL: 18, Kind.NOTE: 3}
_USUALLY_FOLDED_LINES = 8
_FOLDED_RUN = 5
_ONE_LINE = (Kind.REASONING, Kind.BOILERPLATE, Kind.OPAQUE, Kind.IMAGE)
_FOLDED_CHARS = 20_000
_TASK_SIGNS = {"completed": "✓", "in_progress": "▸", "cancelled": "✗"}


@dataclass(frozen=True, slots=True)
class Block:
    heading: Content
    outcome: Part = ""
    """How a call ended, for the end of its heading."""
    lines: list[Part] = field(default_factory=list)

    @property
    def height(self) -> int:
        return 1 + len(self.lines)


def unread(item: TranscriptItem, view: View) -> Block:
    """What can be shown of an item before it is read."""
    return Block(caption(item.entry, view) if item.entry.kind is Kind.CALL else line(verb(item.entry)))


def lay_out(item: TranscriptItem, transcript: Transcript, view: View, width: int, unfolded: bool) -> Block:
    entry, heading = item.entry, unread(item, view).heading
    try:
        passage = transcript.passage(item)
    except CtxladderError as error:
        return Block(heading, lines=[(row, BAD) for row in wrapped(error.message, width)])
    most = WHOLE_CHARS if unfolded else _FOLDED_CHARS
    if entry.kind in _ONE_LINE and not unfolded:
        return Block(line(heading, (f" {clip(passage.text, 200)}", MUTED)))
    lines: list[Part]
    if entry.kind is not Kind.CALL:
        is_prose = entry.kind in (Kind.REPLY, Kind.SUMMARY) and not transcript.verbatim and len(passage.text) <= most
        lines = markdown(passage.text, width) if is_prose else [*wrapped(passage.text.strip("\n"), width, most)]
    elif transcript.verbatim:
        heading = line((entry.tool, verb(entry)[1]))
        given: tuple[list[Part], ...] = [*wrapped(passage.text, width, most)], _output(passage, width, most)
        lines = [row for rows in given for row in (rows if unfolded else _folded(rows, _USUALLY_FOLDED_LINES))]
        return Block(heading, lines=lines)
    else:
        lines = [*_changes(passage, view, width, most, None if unfolded else _FOLDED_RUN)]
        if unfolded:
            lines = [*(lines or code(passage.text[:most], "" if entry.freeform else "input.json", width))]
            lines += _output(passage, width, most)
    if not unfolded and not transcript.verbatim:
        lines = _folded(lines, _FOLDED_LINES.get(entry.kind, _USUALLY_FOLDED_LINES))
    return Block(heading, _outcome(item, passage), lines if entry.kind is Kind.CALL else [*lines, ""])


def _folded(lines: list[Part], most: int) -> list[Part]:
    if len(lines) <= most + 1:
        return lines
    return [*lines[:most], (f"… {counted(len(lines) - most, 'more line')}: enter unfolds", MUTED)]


def _changes(passage: ItemText, view: View, width: int, most: int, longest_run: int | None) -> Iterator[Part]:
    """A call's edits as diffs, and its to-do list."""
    paths = [edit.path for edit in passage.edits]
    for index, edit in enumerate(passage.edits):
        if index and edit.path == paths[index - 1]:
            yield "⋮", MUTED
        elif len(set(paths)) > 1:
            yield phrases.label(edit.path, view.report.session), "bold"
        yield from diff(edit.old[:most], edit.new[:most], width, edit.path, longest_run)
    for task in passage.todo.tasks if passage.todo else ():
        yield f"{_TASK_SIGNS.get(task.state or '', '·')} {task.text}", MUTED


def _output(passage: ItemText, width: int, most: int) -> list[Part]:
    rows = wrapped(passage.output.text.strip("\n"), width - 2, most) if passage.output else []
    return [(f"{' ' if index else '↳'} {row}", MUTED) for index, row in enumerate(rows)]


def _outcome(item: TranscriptItem, passage: ItemText) -> Part:
    """A command's last line, which is usually its verdict; of other output, only the size."""
    if item.entry.kind is not Kind.CALL:
        return ""
    if not (item.result and passage.output):
        return "no result", BAD
    text = passage.output.text.strip()
    last = clip(text[-400:].rpartition("\n")[2].strip("=-_ "), 80)
    if passage.output.declined:
        return "declined", BAD
    if item.result.failed:
        return f"✗ {last}", BAD
    if passage.edits or passage.todo or not text:
        return ""
    return last if item.entry.act is Act.RUN else counted(text.count("\n") + 1, "line"), MUTED
