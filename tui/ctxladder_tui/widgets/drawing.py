"""Styled text and bars. Nothing here parses markup, and every text is sanitized on the way in."""

from collections.abc import Iterable

from textual.content import Content

from ctxladder_tui.sanitize import one_line

GOOD, WARN, BAD = "$text-success", "$text-warning", "$text-error"
MAIN, MUTED, FAINT = "$text-primary", "$text-muted", "$faint"

Part = str | tuple[str, str] | Content
"""Plain text, text with a style, or a finished piece."""


def line(*parts: Part) -> Content:
    return Content.assemble(*map(_piece, parts))


def _piece(part: Part) -> Content:
    if isinstance(part, Content):
        return part
    text, style = (part, "") if isinstance(part, str) else part
    return Content.styled(one_line(text), style) if style and text else Content(one_line(text))


def plain(part: Part) -> str:
    return part.plain if isinstance(part, Content) else part if isinstance(part, str) else part[0]


def block(lines: Iterable[Part | None]) -> Content:
    """Lines, one below the other. None stands for a line that does not apply."""
    return Content("\n").join([_piece(part) for part in lines if part is not None])


def cell(part: Part, width: int) -> Content:
    """`part` in exactly `width` columns."""
    return _piece(part).truncate(width, ellipsis=True, pad=True) if width > 0 else Content()


def spread(left: Part, right: Part, width: int) -> Content:
    """One line with a part at each end. The left one gives way."""
    end = _piece(right)
    return line(cell(left, width - end.cell_length - 1), " ", end)


def hints(*pairs: tuple[str, str]) -> Content:
    """Keys with what they do, for a border."""
    return Content("  ").join(line((key, "bold $text-accent"), (f" {does}", MUTED)) for key, does in pairs)


def badge(text: str, colour: str) -> Content:
    """`colour` is `success`, `warning`, `error` or `primary`."""
    return line((f" {text} ", f"bold $text-{colour} on ${colour}-muted"))


def tick(passed: bool | None) -> tuple[str, str]:
    return ("· ", MUTED) if passed is None else ("✓ ", GOOD) if passed else ("✗ ", BAD)


def bar(share: float, width: int, style: str, mark: float | None = None, beyond: str = WARN) -> Content:
    """A bar filled to `share`. With a `mark`, a tick stands there, and what is past it has another style."""
    filled = max(round(min(share, 1) * width), share > 0)
    at = width if mark is None else min(width - 1, round(mark * width))
    before, after = min(filled, at), max(0, filled - at - 1)
    return line(
        ("▆" * before, style),
        ("▁" * (at - before), FAINT),
        ("" if mark is None else "┃", "bold"),
        ("▆" * after, beyond),
        ("▁" * (width - at - 1 - after), FAINT),
    )
