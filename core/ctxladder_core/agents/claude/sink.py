"""Where a new transcript goes, and how Claude Code resumes it."""

import os
from collections.abc import Iterator
from pathlib import Path

from ctxladder_core.agents.claude.home import project_folder, projects
from ctxladder_core.agents.claude.writer import records
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines
from ctxladder_core.models.catalogue import FULL_WINDOW, LONG_WINDOW, Maker, look_up


class ClaudeSink(Sink):
    def resume(self, request: ResumeRequest) -> Resume:
        model, window = request.source.model if request.window else request.model, request.window
        if model and window and window > _usual_window(model) and not model.endswith(LONG_WINDOW):
            model += LONG_WINDOW
        # With no usage figure in it, a session on a current model starts in the working window, suffix or not.
        return Resume(model, min(window or FULL_WINDOW, _usual_window(model)))

    def destination(self, session: NewSession) -> Path:
        return projects() / project_folder(os.path.realpath(session.cwd)) / f"{session.id}.jsonl"

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history))

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        if path.suffix == ".jsonl" and path != self.destination(session):
            return [["claude", "--resume", str(path)]]
        return [*self.install_commands(session, path), ["claude", "--resume", session.id]]


def _usual_window(model: str | None) -> int:
    return look_up(model, Maker.ANTHROPIC).window
