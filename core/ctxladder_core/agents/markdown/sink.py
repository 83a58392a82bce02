"""Where the file goes. Nothing resumes it: the person gives it to a model."""

from collections.abc import Iterator
from pathlib import Path

from ctxladder_core.agents.markdown.writer import sections
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink
from ctxladder_core.agents.toolkit.configuration import SMALL_WINDOW, unknown_model
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Permissions
from ctxladder_core.models.catalogue import look_up, maker_of


class MarkdownSink(Sink):
    def resume(self, request: ResumeRequest) -> Resume:
        model, permissions = request.model, request.source.permissions
        findings = [] if maker_of(model) else [unknown_model(model)]
        if permissions in (Permissions.PLAN, Permissions.READ_ONLY):
            message = f"The session was in {permissions} mode. A file cannot hold an agent to that: set it there."
            findings.append(Finding("PERMISSIONS_WIDER", None, message))
        return Resume(model, look_up(model).window if maker_of(model) else SMALL_WINDOW, findings=tuple(findings))

    def destination(self, session: NewSession) -> Path:
        return Path.cwd() / f"ctxladder-{session.id[:8]}.md"

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return (section.encode() for section in sections(session, history))

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        return []
