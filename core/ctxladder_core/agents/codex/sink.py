"""Where a new rollout goes, and how Codex resumes it."""

from collections.abc import Iterator
from pathlib import Path

from ctxladder_core.agents.codex import config, index
from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.codex.writer import records
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines
from ctxladder_core.models.catalogue import GPT_WINDOW, Maker, look_up


class CodexSink(Sink):
    has_error_flags = False

    def resume(self, request: ResumeRequest) -> Resume:
        model = request.source.model if request.window else request.model
        return Resume(model, request.window or look_up(model, Maker.OPENAI).window)

    def destination(self, session: NewSession) -> Path:
        moment = session.created_at.astimezone()
        name = f"rollout-{moment:%Y-%m-%dT%H-%M-%S}-{session.id}.jsonl"
        return home().joinpath("sessions", f"{moment:%Y}", f"{moment:%m}", f"{moment:%d}", name)

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history, config.model_provider()))

    def announce(self, session: NewSession) -> None:
        index.add_name(session)

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        # The rollout names no model, so the command has to whenever the client's default would not do.
        target = session.target
        needs_model = target.model and (target.model_chosen or target.window > GPT_WINDOW)
        resume = ["codex", "resume", session.id, *([f"--model={target.model}"] if needs_model else [])]
        return [*self.install_commands(session, path), resume]
