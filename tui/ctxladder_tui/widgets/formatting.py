"""Markdown, code and diffs as lines. It is slow, so it is for workers.

Rich lays the text out. Of its styles only emphasis and a theme's colours survive, so no link or escape can.
"""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from io import StringIO
from itertools import accumulate

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.theme import Theme
from textual.content import Content

from ctxladder_core.base.paths import name_of
from ctxladder_core.base.text import counted, sanitize
from ctxladder_tui.widgets.drawing import BAD, GOOD, MAIN, MUTED, WARN, Part, cell, line, wrapped

_MOST_CHARS = 40_000
"""A longer text is shown plain."""
_MOST_COMPARED_LINES = 4_000
_CONTEXT_LINES = 1
_CODE_THEME = "ansi_dark"
_BY_ANSI_NUMBER = (MUTED, BAD, GOOD, WARN, MAIN, "$text-secondary", "$text-accent", "")
_MARKDOWN_STYLES = Theme(
    {
        **{f"markdown.h{level}": "bold blue" for level in range(1, 7)},
        "markdown.code": "cyan",
        "markdown.block_quote": "italic black",
        "markdown.hr": "black",
        "markdown.link_url": "black",
        "markdown.table.border": "black",
    }
)


class _Fence(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme=_CODE_THEME, word_wrap=True, padding=(0, 0, 0, 2))


class _Markdown(Markdown):
    elements = Markdown.elements | {"fence": _Fence, "code_block": _Fence}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        # Rich would drop whatever looks like HTML, and join lines that the writer meant to break.
        parser = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"]).disable("image")
        self.parsed = parser.parse(text)
        for child in (child for token in self.parsed for child in token.children or ()):
            child.type = "hardbreak" if child.type == "softbreak" else child.type


def markdown(text: str, width: int) -> list[Part]:
    if len(text) > _MOST_CHARS:
        return [*wrapped(text, width)]
    console = Console(file=StringIO(), width=max(2, width), theme=_MARKDOWN_STYLES, markup=False, emoji=False)
    lines = [_themed(row) for row in console.render_lines(_Markdown(sanitize(text)), pad=False)]
    while lines and not lines[0].plain.strip():
        del lines[0]
    return [*lines]


def code(text: str, filename: str, width: int) -> list[Part]:
    if len(text) > _MOST_CHARS:
        return [*wrapped(text, width)]
    return [piece for row in _highlighted(text, filename) for piece in _folded(row, width)]


def diff(old: str, new: str, width: int, filename: str = "", longest_run: int | None = None) -> list[Part]:
    """All of both texts. Or, with `longest_run`, so many of each run of changed lines, and little of the rest."""
    before, after = (_highlighted(text, filename) for text in (old, new))
    lines: list[Part] = []
    for sign, rows in _runs(before, after):
        head, tail = (_CONTEXT_LINES, _CONTEXT_LINES) if sign == " " else (longest_run or 0, 0)
        if longest_run is not None and (skipped := len(rows) - head - tail) > 1:
            rows = [*rows[:head], line((f"… {counted(skipped, 'more line')}", MUTED)), *rows[len(rows) - tail :]]
        is_brief = sign == "-" and longest_run is not None
        pieces = rows if is_brief else (piece for row in rows for piece in _folded(row, width - 2))
        lines += (_signed(sign, piece, width) for piece in pieces)
    return lines


def _runs(before: list[Content], after: list[Content]) -> Iterator[tuple[str, list[Content]]]:
    if min(len(before), len(after)) > _MOST_COMPARED_LINES:
        yield from (("-", before), ("+", after))
        return
    matcher = SequenceMatcher(None, [row.plain for row in before], [row.plain for row in after])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            yield "-", before[old_start:old_end]
        yield " " if tag == "equal" else "+", after[new_start:new_end]


def _folded(row: Content, width: int) -> list[Content]:
    """Break a line where `wrapped` would, and keep its colours."""
    pieces = wrapped(row.plain, width)
    ends = accumulate(map(len, pieces))
    return [row] if len(pieces) == 1 else [row[end - len(piece) : end] for piece, end in zip(pieces, ends, strict=True)]


def _signed(sign: str, row: Content, width: int) -> Content:
    if sign == " ":
        return line("  ", row)
    meaning = "success" if sign == "+" else "error"
    return cell(line((f"{sign} ", f"$text-{meaning}"), row), width).stylize_before(f"on ${meaning}-muted")


def _highlighted(text: str, filename: str) -> list[Content]:
    """The lines of a text, coloured as the file's name suggests."""
    if not text:
        return []
    text = sanitize(text).expandtabs(4).removesuffix("\n")
    language = _language(name_of(filename)) if filename and len(text) <= _MOST_CHARS else ""
    if language in ("", "default"):
        return [Content(row) for row in text.split("\n")]
    segments = Syntax("", language, theme=_CODE_THEME).highlight(text).render(Console(file=StringIO()))
    return [_themed(row) for row in Segment.split_lines(segments)]


@lru_cache(256)
def _language(filename: str) -> str:
    return Syntax.guess_lexer(filename)


def _themed(segments: Iterable[Segment]) -> Content:
    return line(*((segment.text, _style(segment.style or Style())) for segment in segments))


@lru_cache(256)
def _style(style: Style) -> str:
    number = style.color.number if style.color else None
    colour = MUTED if style.dim else "" if number is None else _BY_ANSI_NUMBER[number % 8]
    return " ".join([*(name for name in ("bold", "italic", "strike") if getattr(style, name)), colour]).strip()
