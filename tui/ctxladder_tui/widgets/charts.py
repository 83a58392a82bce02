"""The map of the window, and the chart of its use over time."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

from textual.content import Content

from ctxladder_core.facade.basics import rounded
from ctxladder_core.facade.reports import Report
from ctxladder_core.facade.workbench import Jump
from ctxladder_tui.widgets.drawing import FAINT, MAIN, MUTED, WARN, block, line

Swatch = tuple[str, str]
"""A character, and its style."""

_COLOURS = {
    "overhead": "$part-1",
    "reasoning": "$part-2",
    "prompts": "$part-3",
    "replies": "$part-4",
    "calls": "$part-5",
    "results": "$part-6",
    "images": "$part-7",
    "summaries": "$part-8",
    "notes": "$text-error",
}
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AXIS = 5


def swatch(part: str) -> Swatch:
    return ("▆", _COLOURS[part]) if part in _COLOURS else ("░", MUTED)


def token_map(report: Report, width: int, height: int) -> list[Content]:
    """The window as cells, filled column by column, part after part. `┃` stands at the gate's threshold."""
    parts, count = report.breakdown.parts, width * height
    whole = max(report.pressure.window_tokens, report.pressure.used_tokens)
    cells: list[Swatch] = []
    for part, tokens in zip(parts, accumulate(part.tokens for part in parts), strict=True):
        cells += [swatch(part.name)] * (round(tokens / whole * count) - len(cells))
    cells += [("▁", FAINT)] * (count - len(cells))
    threshold = min(width - 1, round(report.gate.prepare_at_ratio * report.pressure.window_tokens / whole * width))
    cells[threshold * height : (threshold + 1) * height] = [("┃", "bold")] * height
    return [_joined(cells[row::height]) for row in range(height)]


def timeline(report: Report, jumps: Sequence[Jump], chosen: Jump | None, width: int, height: int) -> Content:
    """Below the columns stand the ranks of the largest jumps, and a sign for each compaction."""
    points, count, rows = report.timeline, max(1, width - _AXIS), max(1, height - 1)
    if not points:
        return line(("The session holds no token figures of the agent's own.", MUTED))
    starts = [column * len(points) // count for column in range(count + 1)]
    stretches = [range(start, max(end, start + 1)) for start, end in pairwise(starts)]
    top = max(point.tokens for point in points) or 1
    eighths = [max(1, round(max(points[index].tokens for index in each) / top * rows * 8)) for each in stretches]
    styles = [WARN if chosen and chosen.point in each else MAIN for each in stretches]
    lines = []
    for row in reversed(range(rows)):
        label = rounded(top) if row == rows - 1 else "" if row else "0"
        cells = [
            (_EIGHTHS[max(0, min(8, level - row * 8))], style) for level, style in zip(eighths, styles, strict=True)
        ]
        lines.append(line((f"{label:>{_AXIS - 1}}", MUTED), ("│", FAINT), _joined(cells)))
    signs = [(index + 1, ("▼", "$text-secondary")) for index, point in enumerate(points[:-1]) if point.compacted]
    signs += [(jump.point, (str(rank), WARN)) for rank, jump in enumerate(jumps[:9], 1)]
    axis: list[Swatch] = [(" ", "")] * count
    for index, sign in signs:
        column = next(column for column, each in enumerate(stretches) if index in each)
        if all(character == " " for character, _ in axis[max(0, column - 1) : column + 2]):  # Or two read as one.
            axis[column] = sign
    return block([*lines, line(" " * _AXIS, _joined(axis))])


def _joined(cells: Sequence[Swatch]) -> Content:
    runs = groupby(cells, key=lambda cell: cell[1])
    return line(*(("".join(character for character, _ in run), style) for style, run in runs))
