"""Where a new session goes, and how Gemini CLI resumes it."""

from collections.abc import Iterator
from datetime import UTC
from pathlib import Path

from ctxladder_core.agents.gemini import config, home
from ctxladder_core.agents.gemini.writer import records
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines
from ctxladder_core.agents.toolkit.configuration import SMALL_WINDOW, unknown_model
from ctxladder_core.agents.toolkit.untrusted import as_name
from ctxladder_core.conversation.model import Permissions

_APPROVAL_MODES = {
    Permissions.PLAN: "plan",
    Permissions.READ_ONLY: "plan",
    Permissions.ASK: "default",
    Permissions.ACCEPT_EDITS: "auto_edit",
}
"""For any other session the person's settings decide. They cannot choose the mode that approves everything."""


class GeminiSink(Sink):
    def resume(self, request: ResumeRequest) -> Resume:
        cwd = Path(request.cwd)
        own_model = as_name(request.source.model) if request.at_home else None
        model = request.model or own_model or config.default_model(cwd)
        window = (None if request.window_is_assumed else request.window) or config.window_of(model)
        return Resume(
            model,
            window or SMALL_WINDOW,
            findings=() if window else (unknown_model(model),),
            compacts_at=config.compacts_at(cwd, window or SMALL_WINDOW),
        )

    def destination(self, session: NewSession) -> Path:
        name = f"session-{session.created_at.astimezone(UTC):%Y-%m-%dT%H-%M}-{session.id[:8]}.jsonl"
        return home.project_folder(session.cwd) / "chats" / name

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history, _approval_mode(session)))

    def announce(self, session: NewSession) -> None:
        home.claim(home.project_folder(session.cwd), session.cwd)

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        # `--session-file` would take any path, but makes another copy under another id each time.
        command = ["gemini", "--resume", session.id]
        if model := session.target.model:
            command.append(f"--model={model}")
        if mode := _approval_mode(session):
            command.append(f"--approval-mode={mode}")
        return [*self.install_commands(session, path), command]


def _approval_mode(session: NewSession) -> str:
    permissions = session.target.permissions
    return _APPROVAL_MODES.get(permissions, "") if permissions else ""
