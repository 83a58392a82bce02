"""Where a new rollout goes, and how Codex resumes it."""

from collections.abc import Iterator
from pathlib import Path

from ctxladder_core.agents.codex import goal_database, index
from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.codex.resuming import OVERRIDE, decide
from ctxladder_core.agents.codex.writer import records
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines


class CodexSink(Sink):
    has_error_flags = False

    def resume(self, request: ResumeRequest) -> Resume:
        return decide(request)

    def destination(self, session: NewSession) -> Path:
        moment = session.created_at.astimezone()
        name = f"rollout-{moment:%Y-%m-%dT%H-%M-%S}-{session.id}.jsonl"
        return home().joinpath("sessions", f"{moment:%Y}", f"{moment:%m}", f"{moment:%d}", name)

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history))

    def announce(self, session: NewSession) -> None:
        index.add_name(session)
        goal_database.copy_goal(session)

    def retract(self, session_id: str) -> None:
        index.erase_names(session_id)
        goal_database.erase_goal(session_id)

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        settings = session.target.settings
        options = {"profile": settings.get("profile"), "model": session.target.model}
        resume = ["codex", "resume", session.id, *(f"--{name}={value}" for name, value in options.items() if value)]
        # Unlike `--sandbox`, these also work after `codex exec resume`, which ignores what the rollout says.
        for key, value in settings.items():
            resume += ["-c", f"{key.removeprefix(OVERRIDE)}={value}"] if key.startswith(OVERRIDE) else []
        return [*self.install_commands(session, path), resume]
