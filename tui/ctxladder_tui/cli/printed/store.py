"""What `exports` and `undo` print."""

from collections.abc import Iterator, Sequence

from rich.filesize import decimal

from ctxladder_core.facade.basics import clip, counted
from ctxladder_core.facade.exports import ExportInfo, Undone

_SESSION = {True: "exists", False: "gone", None: "unknown"}


def exports(rows: Sequence[ExportInfo]) -> Iterator[str]:
    if not rows:
        yield "No export has anything in the store."
        return
    yield from _table(rows)
    yield f"{counted(len(rows), 'export')}, {_size(rows)}. A text that several hold counts for each."


def prunable(rows: Sequence[ExportInfo]) -> Iterator[str]:
    if not rows:
        yield "Nothing to prune: every stored export is there, has a fork, or may be elsewhere."
        return
    yield "These sessions are gone, and no fork uses their stores:"
    yield from _table(rows)
    if last := [row.session_id[:8] for row in rows if not row.source_exists]:
        yield f"The source is gone too, so the store is the last copy, of: {', '.join(last)}"


def pruned(rows: Sequence[ExportInfo]) -> str:
    return f"Removed the stores of {counted(len(rows), 'export')}, {_size(rows)}." if rows else "Nothing was removed."


def undone(result: Undone) -> Iterator[str]:
    yield f"Undid the export {result.session_id}. Deleted:"
    yield from (f"  {path}" for path in result.deleted)
    if result.commands:
        yield "If you have imported it, remove it from its agent with:"
        yield from (f"  {command}" for command in result.commands)


def _table(rows: Sequence[ExportInfo]) -> Iterator[str]:
    width = max(len(row.session_id) for row in rows)
    layout = f"{{:<{width}}}  {{:<9}} {{:<16}} {{:>9}}  {{:<7}}  {{}}".format
    yield layout("ID", "AGENT", "WRITTEN", "STORED", "SESSION", "TITLE")
    for row in rows:
        written, session = f"{row.created_at.astimezone():%Y-%m-%d %H:%M}", _SESSION[row.session_exists]
        yield layout(row.session_id, row.target or "", written, _size([row]), session, clip(row.title or "", 60))


def _size(rows: Sequence[ExportInfo]) -> str:
    return decimal(sum(row.stored_bytes for row in rows))
