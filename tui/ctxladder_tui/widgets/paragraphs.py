"""Text that wraps beside a label."""

from textual.content import Content

from ctxladder_tui.widgets.drawing import Part, cell, line


def beside(label: Part, text: Part, width: int, most_lines: int | None = None) -> list[Content]:
    """The lines of `text`, indented by the width of the label that starts the first."""
    start = line(label)
    room = max(8, width - start.cell_length)
    lines = line(text).wrap(room) or [Content()]
    if most_lines is not None and len(lines) > most_lines:
        lines = [*lines[: most_lines - 1], cell(Content(" ").join(lines[most_lines - 1 : most_lines + 1]), room)]
    return [line(" " * start.cell_length if number else start, each) for number, each in enumerate(lines)]
