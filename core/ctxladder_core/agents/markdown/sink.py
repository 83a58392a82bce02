"""Where the file goes. Nothing resumes it: the person gives it to a model."""

from collections.abc import Iterator
from pathlib import Path

from ctxladder_core.agents.kit.config import SMALL_WINDOW, unknown_model
from ctxladder_core.agents.markdown.writer import sections
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink
from ctxladder_core.conversation.model import Finding
from ctxladder_core.conversation.permissions import WIDER, Permissions
from ctxladder_core.tokens.catalogue import look_up, maker_of


class MarkdownSink(Sink):
    def resume(self, request: ResumeRequest) -> Resume:
        model, findings = request.model, [] if maker_of(request.model) else [unknown_model(request.model)]
        is_held = request.permissions in (Permissions.PLAN, Permissions.READ_ONLY)
        if limits := [*([f"{request.permissions} mode"] if is_held else []), *map(str, request.restrictions)]:
            message = f"A file cannot hold an agent to the session's limits, so set them there: {'; '.join(limits)}."
            findings.append(Finding(WIDER, None, message))
        window = look_up(model).window if maker_of(model) else SMALL_WINDOW
        return Resume(model, window, findings=tuple(findings), in_words="those of whichever agent is given the file")

    def destination(self, session: NewSession) -> Path:
        return Path.cwd() / f"ctxladder-{session.id[:8]}.md"

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return (section.encode() for section in sections(session, history))

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        return []
