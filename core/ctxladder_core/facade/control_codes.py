"""Making a session's text safe to show. The status line imports this, so it loads nothing else."""

from ctxladder_core.base.control_codes import sanitize

__all__ = ["sanitize"]
