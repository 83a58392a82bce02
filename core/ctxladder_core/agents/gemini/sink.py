"""Where a new session goes, and how Gemini CLI resumes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from pathlib import Path

from ctxladder_core.agents.gemini import config, home, notices
from ctxladder_core.agents.gemini.policies import as_policy
from ctxladder_core.agents.gemini.writer import records
from ctxladder_core.agents.kit.config import SMALL_WINDOW, unknown_model
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines
from ctxladder_core.base.files import StagedFile, make_folders, new_file, reporting_writes
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.permissions import Permissions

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
        model = request.model or request.own_model or config.default_model(cwd)
        window = (None if request.window_is_assumed else request.window) or config.window_of(model)
        mode = _APPROVAL_MODES.get(request.permissions, "")
        return Resume(
            model,
            window or SMALL_WINDOW,
            {"approval_mode": mode, "policy": as_policy(request)},
            findings=() if window else (unknown_model(model),),
            compacts_at=config.compacts_at(cwd, window or SMALL_WINDOW),
            permissions=notices.MODES.get(mode),
        )

    def destination(self, session: NewSession) -> Path:
        name = f"session-{session.created_at.astimezone(UTC):%Y-%m-%dT%H-%M}-{session.id[:8]}.jsonl"
        return home.project_folder(session.cwd) / "chats" / name

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history, session.target.settings["approval_mode"]))

    @contextmanager
    def stage(self, session: NewSession, history: History, path: Path) -> Iterator[StagedFile]:
        """The policy is there before the session has its name: the client passes over one that is missing."""
        with super().stage(session, history, path) as staged:
            if policy := session.target.settings["policy"]:
                with reporting_writes(place := _policy_file(session.id)):
                    make_folders(place.parent)
                    with new_file(place) as file:
                        file.write(policy.encode())
            yield staged

    def retract(self, session_id: str) -> None:
        _policy_file(session_id).unlink(missing_ok=True)

    def announce(self, session: NewSession) -> None:
        home.claim(home.project_folder(session.cwd), session.cwd)

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        # `--session-file` would take any path, but makes another copy under another id each time.
        command = ["gemini", "--resume", session.id]
        if model := session.target.model:
            command.append(f"--model={model}")
        if mode := session.target.settings["approval_mode"]:
            command.append(f"--approval-mode={mode}")
        if session.target.settings["policy"]:  # The flag replaces the person's own policies, so it names those too.
            command += [
                f"--policy={each}" for each in (*config.own_policies(Path(session.cwd)), _policy_file(session.id))
            ]
        return [*self.install_commands(session, path), command]


def _policy_file(session_id: str) -> Path:
    return Machine.current().data_folder / "gemini" / f"{session_id}.toml"
