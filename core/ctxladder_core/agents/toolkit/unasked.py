"""What a model may always do unasked because of us, and what it may never."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ctxladder_core.agents.sink import ResumeRequest
from ctxladder_core.agents.toolkit.untrusted import text_of
from ctxladder_core.conversation.permissions import Permissions, Reach, Restriction

OWN_COMMANDS = ("ctxladder recall *", "ctxladder search --this-project *")

_RUN_OR_OBEYED = (
    ".agents", ".claude", ".codex", ".gemini", ".git", ".husky", ".idea", ".mcp.json", ".opencode", ".pi", ".vscode",
    "opencode.json*",
)  # fmt: skip


def protecting(request: ResumeRequest) -> tuple[Restriction, ...]:
    """An edit of these plants a hook or lifts a denial. So it is asked about, even where other edits are not."""
    is_needed = request.permissions is Permissions.ACCEPT_EDITS
    return tuple(Restriction(Reach.EDIT, name, asks=True) for name in _RUN_OR_OBEYED if is_needed)


def unread_denials(paths: Iterable[Path], cue: str = "deny") -> Iterator[Restriction]:
    """For files that gave no settings. One may have been damaged since the session ran."""
    for path in paths:
        if cue in text_of(path):
            yield Restriction(Reach.UNKNOWN, f"the denials in {path}, which does not parse")
