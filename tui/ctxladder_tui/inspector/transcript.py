"""A conversation in people's words, which scrolls without ever being measured.

Its place is the cursor's item and the row on which that starts. Only the items around it are read and laid out, in
a worker, so the length of a session costs nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from textual import work
from textual.content import Content
from textual.strip import Strip

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.text import clip, counted, pattern_of, searchable
from ctxladder_core.conversation.entry import Act, Entry, Kind
from ctxladder_core.shrink.ladder import Fate
from ctxladder_core.usecases.transcript import ItemText, Transcript, TranscriptItem
from ctxladder_core.usecases.workbench_view import Absence, View
from ctxladder_tui import phrases
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.widgets.drawing import BAD, MAIN, MUTED, WARN, Part, line, plain, spread, wrapped
from ctxladder_tui.widgets.formatting import code, diff, markdown
from ctxladder_tui.widgets.panels import WHOLE_CHARS
from ctxladder_tui.widgets.rows import Rows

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

_FOLDED_LINES = {Kind.REPLY: 200, Kind.PROMPT: 30, Kind.CALL: 18, Kind.NOTE: 3}
_USUALLY_FOLDED_LINES = 8
_FOLDED_RUN = 5
_ONE_LINE = (Kind.REASONING, Kind.BOILERPLATE, Kind.OPAQUE, Kind.IMAGE)
_FOLDED_CHARS = 20_000
_TASK_SIGNS = {"completed": "✓", "in_progress": "▸", "cancelled": "✗"}
_STEP_LINES = 3
_SCREENS_AHEAD = 2
_MOST_BLOCKS = 1_000
_INDENT = 2
_FOUND = "bold reverse $text-warning"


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


class TranscriptView(Rows[TranscriptItem]):
    COMPONENT_CLASSES = {"transcript--prompt"}

    def __init__(self, view: View, draw_standing: Callable[[TranscriptItem, int], Content], id: str) -> None:
        """`draw_standing` gives the end of an item's heading."""
        super().__init__(draw_standing, id=id)
        self.transcript, self.words = view.transcript, ""
        self._view = view
        self._cursor_row = 0
        self._unfolded: set[int] = set()
        self._blocks: dict[int, Block] = {}
        self._rows: list[tuple[int, int]] = []
        """For each row on show, the index of its item and of its line in that item's block."""
        self._width = 0
        self._seeking = self._is_reading = False

    def open(self, transcript: Transcript, view: View, cursor: int) -> None:
        if transcript is not self.transcript:
            has_grown = not (transcript.verbatim or self.transcript.verbatim) and cursor == self.cursor
            # What was laid out stays on show as a session grows, but for items that have changed.
            self._blocks = {
                place: block
                for place, block in self._blocks.items()
                if has_grown and transcript.items[place : place + 1] == self.items[place : place + 1]
            }
            self._unfolded, self.anchor_at = (self._unfolded, self.anchor_at) if has_grown else (set(), None)
        self.transcript, self._view, self.items = transcript, view, transcript.items
        self._place(cursor, self._cursor_row)

    def move_to(self, index: int) -> None:
        """Go to an item, and show it at the top."""
        self._place(index, 0)

    def unfold(self, index: int) -> None:
        """Go to an item, and show all of it. If it holds the words that are looked for, go to their line."""
        self._unfolded.add(index)
        self._blocks.pop(index, None)
        self._seeking = True
        self._place(index, 0)

    def toggle_fold(self) -> None:
        self._unfolded ^= {self.cursor}
        self._blocks.pop(self.cursor, None)
        self._place(self.cursor, max(0, self._cursor_row))

    def action_move(self, by: int) -> None:
        """Go through an item that is taller than the pane, and then on to the next."""
        row, spare = self._row_on_show(), self.size.height - self._height(self.cursor)
        if by > 0 and row > spare:
            self._place(self.cursor, max(spare, row - _STEP_LINES))
        elif by < 0 and row < 0:
            self._place(self.cursor, min(0, row + _STEP_LINES))
        elif 0 <= (index := self.cursor + by) < len(self.items):
            spare = self.size.height - self._height(index)
            if by > 0:
                self._place(index, min(row + self._height(self.cursor), max(0, spare)))
            else:
                self._place(index, max(row - self._height(index), min(0, spare)))

    def action_page(self, direction: int) -> None:
        self._scroll(direction * max(1, self.size.height - 1))

    def on_mouse_scroll_down(self) -> None:
        self._scroll(_STEP_LINES)

    def on_mouse_scroll_up(self) -> None:
        self._scroll(-_STEP_LINES)

    def index_at(self, y: int) -> int:
        return self._rows[y][0] if y < len(self._rows) else len(self.items)

    def point_at(self, index: int, y: int) -> None:
        self._place(index, y - self._rows[y][1])

    def on_resize(self) -> None:
        if self.row_width != self._width:
            self._width, self._blocks = self.row_width, {}
        self._arrange()

    def render_line(self, y: int) -> Strip:
        if y >= len(self._rows):
            return self.strip("", self._width + 2)
        index, number = self._rows[y]
        item = self.items[index]
        block = self._blocks.get(index) or unread(item, self._view)
        is_prompt = item.entry.kind is Kind.PROMPT and number < block.height - 1
        ground = self.get_visual_style("transcript--prompt") if is_prompt else self.visual_style
        if number:
            gutter: Part = ("│ ", MAIN) if index in self.selected else "  "
            row = line(gutter, " " * _INDENT, self.with_found(line(block.lines[number - 1])))
            return self.strip(row, self._width + 2, ground)
        standing = self._draw(item, self._width)
        heading = self.with_found(_joined(block, self._width - standing.cell_length - 1))
        row = line(self.gutter_of(index), spread(heading, standing, self._width))
        return self.strip(row, self._width + 2, self.ground_of(index) if index in self.selected else ground)

    def with_found(self, row: Content) -> Content:
        return row.highlight_regex(pattern_of(self.words), style=_FOUND) if self.words else row

    def _height(self, index: int) -> int:
        return self._blocks[index].height if index in self._blocks else 1

    def _place(self, index: int, row: int) -> None:
        self.cursor, self._cursor_row = max(0, min(index, len(self.items) - 1)), row
        self._arrange()
        self.post_message(self.Moved(self))

    def _scroll(self, lines: int) -> None:
        """Move the text. If the cursor's item leaves the pane, the nearest one on show takes its place."""
        index, row = self.cursor, self._row_on_show() - lines
        while row + self._height(index) <= 0 and index + 1 < len(self.items):
            index, row = index + 1, row + self._height(index)
        while row >= self.size.height and index:
            index, row = index - 1, row - self._height(index - 1)
        self._place(index, row)

    def _around(self, direction: int, lines: int) -> list[int]:
        """The items after the cursor's, or before it, that fill so many lines."""
        indexes, index = [], self.cursor + direction
        while lines > 0 and 0 <= index < len(self.items):
            indexes.append(index)
            index, lines = index + direction, lines - self._height(index)
        return indexes

    def _row_on_show(self) -> int:
        """The row on which the cursor's item starts, once no gap is left at either end."""
        height = self.size.height
        above, below = (sum(map(self._height, self._around(direction, height))) for direction in (-1, 1))
        return min(max(self._cursor_row, height - self._height(self.cursor) - below), above, height - 1)

    def _arrange(self) -> None:
        height, self._rows = self.size.height, []
        if height and self.items:
            row = self._row_on_show()
            above, below = self._around(-1, row), self._around(1, height - row - self._height(self.cursor))
            row -= sum(map(self._height, above))
            for index in (*reversed(above), self.cursor, *below):
                size = self._height(index)
                self._rows += ((index, number) for number in range(max(0, -row), min(size, height - row)))
                row += size
            self._read_what_is_near()
        self.refresh()

    def _read_what_is_near(self) -> None:
        """The cursor's item first, then the rest of those on show, and then those that a key could bring."""
        reach = self.size.height * _SCREENS_AHEAD
        near = self.cursor, *(index for index, _ in self._rows), *self._around(1, reach), *self._around(-1, reach)
        missing = {index: index in self._unfolded for index in near if index not in self._blocks}
        if missing and not self._is_reading:
            self._is_reading = True
            self._read(self.transcript, self._view, self._width, missing, self.size.height)

    @work(thread=True, description="read")
    @cancellable
    def _read(self, transcript: Transcript, view: View, width: int, wanted: dict[int, bool], lines: int) -> None:
        """Lay out as many of the wanted items, each folded or not, as fill so many lines."""
        blocks, progress = {}, throttled()
        for index, unfolded in wanted.items():
            progress(0)
            blocks[index, unfolded] = lay_out(transcript.items[index], transcript, view, width - _INDENT, unfolded)
            if (lines := lines - blocks[index, unfolded].height) < 0:
                break
        self.call_later(self._take, transcript, width, blocks)

    def _take(self, transcript: Transcript, width: int, blocks: dict[tuple[int, bool], Block]) -> None:
        self._is_reading = False
        if len(self._blocks) > _MOST_BLOCKS:
            self._blocks = {index: self._blocks[index] for index, _ in self._rows if index in self._blocks}
        if transcript is self.transcript and width == self._width:
            self._blocks |= {
                index: block for (index, unfolded), block in blocks.items() if unfolded == (index in self._unfolded)
            }
        if self._seeking and self.cursor in self._blocks:
            self._seeking, self._cursor_row = False, min(0, self.size.height // 2 - self._line_of_words())
        self._arrange()

    def _line_of_words(self) -> int:
        rows = enumerate(self._blocks[self.cursor].lines, 1)
        return next((number for number, row in rows if searchable(self.words) in searchable(plain(row))), 0)


def _joined(block: Block, width: int) -> Content:
    """A heading and its outcome. If they do not both fit, the outcome gets a third of the room."""
    outcome = line(block.outcome)
    if not outcome:
        return block.heading
    room = max(width - outcome.cell_length - 2, width * 2 // 3)
    return line(block.heading.truncate(max(1, room), ellipsis=True), "  ", outcome)
