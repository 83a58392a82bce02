"""Breaks plain text into lines, quickly enough for megabytes of it."""

from rich.cells import chop_cells

from ctxladder_tui.sanitize import sanitize


def wrapped(text: str, width: int, most_chars: int | None = None) -> list[str]:
    if most_chars is not None and len(text) > most_chars:
        text = f"{text[:most_chars]}\n… and {len(text) - most_chars:,} more characters"
    rows = sanitize(text).expandtabs(4).split("\n")
    return [piece for row in rows for piece in _pieces(row, max(2, width))]


def _pieces(row: str, width: int) -> list[str]:
    """Break after a space where there is one near the edge."""
    pieces, start = [], 0
    while start < len(row):
        piece = chop_cells(row[start : start + width], width)[0] or row[start]
        if start + len(piece) < len(row):
            piece = piece[: piece.rfind(" ", width // 2) + 1] or piece
        pieces.append(piece)
        start += len(piece)
    return pieces or [""]
