"""What a failed request means. The status line loads this only when a transcript ends in an error."""

from ctxladder_core.agents.toolkit.server_errors import read_error
from ctxladder_core.conversation.trouble import Limit

__all__ = ["Limit", "read_error"]
