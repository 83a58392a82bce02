"""The exports on this machine: how to resume each, what it stores, and its undo."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.filesize import decimal
from textual import getters, on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer, Static

from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.progress import Progress
from ctxladder_core.status.facts import Row
from ctxladder_core.usecases.exports import (
    NEEDS_FORCE,
    ExportInfo,
    count_stores,
    forget_export,
    list_exports,
    prunable_exports,
    prune_exports,
    undo_export,
)
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.triage import Preview, TriageTable, session_status
from ctxladder_tui import phrases
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.background import cancellable, throttled
from ctxladder_tui.inspector import OpenRequest
from ctxladder_tui.screens.dialogs import ConfirmScreen, tell
from ctxladder_tui.screens.loading import LoadingScreen
from ctxladder_tui.screens.session_rows import SessionPreview
from ctxladder_tui.widgets.drawing import GOOD, MAIN, MUTED, WARN, Part, beside, block, cell, line
from ctxladder_tui.widgets.panels import Panel, fit_to_terminal, in_order
from ctxladder_tui.widgets.rows import Column, Rows, Table

_PRESENCE = {True: ("exists", GOOD), False: ("gone", WARN), None: ("unknown", MUTED)}


class ExportsScreen(Screen[None]):
    app = getters.app(Ctxladder)
    BINDING_GROUP_TITLE = "Exports"
    BINDINGS = in_order(
        Binding("enter", "open", "inspect", id="exports.open", tooltip="Open the exported session."),
        Binding("c", "copy", "copy", id="exports.copy", tooltip="Copy its resume command."),
        Binding("u", "undo", "undo", id="exports.undo", tooltip="Delete it and its stored texts, after asking."),
        Binding("p", "prune", "prune", id="exports.prune", tooltip="Delete the texts of sessions that are gone."),
        Binding("escape", "app.pop_screen", "back", id="exports.back", tooltip="Go back to the sessions."),
    )

    def __init__(self, options: Options) -> None:
        super().__init__()
        self._options = options
        self._table: Table[ExportInfo] = Table()
        self._about = Panel("Export", id="about")
        self._leftovers: list[str] = []
        """What the person has to run to finish an undo."""

    def compose(self) -> ComposeResult:
        fit_to_terminal(self)
        yield Static(line(("Exports", f"bold {MAIN}")), classes="head")
        yield self._table
        yield self._about
        yield SessionPreview()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._run(lambda progress: None)

    @work(thread=True, description="exports")
    @cancellable
    def _run(self, task: Callable[[Progress], object]) -> None:
        """Do something to the store, and then list what it holds."""
        try:
            task(throttled())
            self.call_later(self._show, list_exports(self.app.machine))
        except CtxladderError as error:
            tell(self, error)

    def _show(self, exports: Sequence[ExportInfo]) -> None:
        now = self.app.clock()
        columns: list[Column[ExportInfo]] = [
            Column("EXPORT", _name),
            Column("ID", lambda each: (each.session_id, MUTED), 36, shown_from=125),
            Column("TO", lambda each: each.target or "", 9),
            Column("AGE", lambda each: (phrases.age(each.created_at, now), MUTED), 4, right=True),
            Column("STORED", lambda each: decimal(each.stored_bytes), 9, right=True),
            Column("SESSION", lambda each: _PRESENCE[each.session_exists], 7),
        ]
        self._table.rows.when_empty = "Nothing has been exported yet. Press e on a session."
        self._table.styles.max_height = max(1, len(exports)) + 3
        self._table.show(exports, columns)
        totals = f"{count_stores(exports)}, with {_size(exports)} of stored text"
        self.query_one(Static).update(line(("Exports  ", f"bold {MAIN}"), (totals, MUTED)))

    @on(Rows.Moved)
    def _moved(self) -> None:
        export = self._table.rows.current
        self._about.show(lambda width: block(self._details(export, width)))
        self.query_one(SessionPreview).show(None, None)
        self._read_preview(export)

    @work(thread=True, exclusive=True, group="preview", description="preview")
    @cancellable
    def _read_preview(self, export: ExportInfo | None) -> None:
        if export and export.path:
            with suppress(CtxladderError):  # It is gone, or it is a document and no session.
                machine, threshold = self.app.machine, self._options.threshold
                row = session_status(export.path, machine, self.app.clock(), threshold)
                self.call_later(self._previewed, export, row, TriageTable(machine, threshold).preview(row, throttled()))

    def _previewed(self, export: ExportInfo, row: Row, preview: Preview) -> None:
        if export == self._table.rows.current:
            self.query_one(SessionPreview).show(row, preview)

    def _details(self, export: ExportInfo | None, width: int) -> Iterator[Part]:
        for command in self._leftovers:
            yield line(("The agent still has its own copy. Remove it with: ", WARN), (command, "bold"))
        if export:
            facts: dict[str, Part | None] = {
                "Resume": (export.resume_command, f"bold {MAIN}") if export.resume_command else None,
                "File": export.path,
                "Source": export.source_id,
                "Written": f"{export.created_at.astimezone():%Y-%m-%d %H:%M}",
            }
            for label, fact in facts.items():
                yield from beside(cell((label, MUTED), 9), fact, width) if fact else ()

    @on(Rows.Chosen)
    def action_open(self) -> None:
        if (export := self._table.rows.current) and export.path:
            self.app.push_screen(LoadingScreen(OpenRequest(Path(export.path), self._options, self.app.machine)))

    def action_copy(self) -> None:
        if (export := self._table.rows.current) and (text := export.resume_command or export.path):
            self.app.copy(text)

    def action_undo(self) -> None:
        if (export := self._table.rows.current) and export.in_place:
            what = "The session stays as it is, but its model can no longer recall what this compaction took out."
            forget = partial(forget_export, export.session_id, self.app.machine)
            self._ask("Delete the stored text?", [(_name(export), "bold"), what], "Delete", lambda _: forget())
        elif export:
            what = f"This deletes the exported session and {_size([export])} of stored text."
            what += " Its source stays." if export.source_exists else ""
            self._ask("Undo the export?", [(_name(export), "bold"), what], "Delete", partial(self._undo, export, False))

    def _undo(self, export: ExportInfo, force: bool, progress: Progress) -> None:
        try:
            undone = undo_export(export.session_id, self.app.machine, force, progress=progress)
        except CtxladderError as error:
            if error.code != NEEDS_FORCE:
                raise
            again = partial(self._undo, export, True)
            self.call_later(self._ask, "Work would be lost", [(error.message, WARN)], "Delete it anyway", again)
        else:
            self._leftovers += undone.commands
            self.app.exports[:] = [each for each in self.app.exports if each.session_id != undone.session_id]
            tell(self, f"Deleted {_name(export)}.")

    def action_prune(self) -> None:
        self._run(self._offer_pruning)

    def _offer_pruning(self, progress: Progress) -> None:
        def prune(progress: Progress) -> None:
            pruned = prune_exports([export.session_id for export in gone], self.app.machine, progress)
            tell(self, f"Deleted {_size(pruned)} of stored text.")

        if gone := prunable_exports(self.app.machine, progress):
            opening = f"These sessions are gone, and {_size(gone)} of their text is still stored:"
            names = (_name(each) if each.source_exists else (f"{_name(each)}: the last copy", WARN) for each in gone)
            self.call_later(self._ask, "Prune?", [opening, *names], "Delete", prune)
        else:
            tell(self, "Nothing to prune: every stored text may still be needed.")

    def _ask(self, question: str, lines: Sequence[Part], verb: str, task: Callable[[Progress], object]) -> None:
        def answered(agreed: bool | None) -> None:
            if agreed:
                self._run(task)

        if self.is_active:
            self.app.push_screen(ConfirmScreen(question, lines, verb), answered)


def _name(export: ExportInfo) -> str:
    return f"{'compacted: ' if export.in_place else ''}{export.title or export.session_id}"


def _size(exports: Sequence[ExportInfo]) -> str:
    return decimal(sum(export.stored_bytes for export in exports))
