"""Writing a new session."""

from ctxladder_core.base.atomic import refuse_existing
from ctxladder_core.base.reading import reporting_reads
from ctxladder_core.usecases.exports.writing import Exported, export_session
from ctxladder_core.usecases.permissions import remember_agreement

__all__ = ["Exported", "export_session", "refuse_existing", "remember_agreement", "reporting_reads"]
