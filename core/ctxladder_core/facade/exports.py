"""Managing what was exported."""

from ctxladder_core.usecases.exports.listing import ExportInfo, list_exports, prunable_exports, prune_exports
from ctxladder_core.usecases.exports.undoing import NEEDS_FORCE, Undone, undo_export

__all__ = ["NEEDS_FORCE", "ExportInfo", "Undone", "list_exports", "prunable_exports", "prune_exports", "undo_export"]
