"""How one item of a conversation is laid out. It reads the session, so it is for workers."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from textual.content import Content

from ctxladder_core.facade.basics import CtxladderError, clip, counted
from ctxladder_core.facade.workbench import Act, Item, Kind, Passage, Transcript, View
from ctxladder_tui import phrases
from ctxladder_tui.widgets.captions import caption, verb
from ctxladder_tui.widgets.drawing import BAD, MUTED, Part, line
from ctxladder_tui.widgets.formatting import code, diff, markdown
from ctxladder_tui.widgets.page import WHOLE_CHARS
from ctxladder_tui.widgets.wrapping import wrapped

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


def unread(item: Item, view: View) -> Block:
    """What can be shown of an item before it is read."""
    return Block(caption(item.entry, view) if item.entry.kind is Kind.CALL else line(verb(item.entry)))


def lay_out(item: Item, transcript: Transcript, view: View, width: int, unfolded: bool) -> Block:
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


def _changes(passage: Passage, view: View, width: int, most: int, longest_run: int | None) -> Iterator[Part]:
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


def _output(passage: Passage, width: int, most: int) -> list[Part]:
    rows = wrapped(passage.output.text.strip("\n"), width - 2, most) if passage.output else []
    return [(f"{' ' if index else '↳'} {row}", MUTED) for index, row in enumerate(rows)]


def _outcome(item: Item, passage: Passage) -> Part:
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
