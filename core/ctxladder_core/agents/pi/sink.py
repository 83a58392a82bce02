"""Where a new session goes, and how Pi resumes it."""

import re
from collections.abc import Iterator
from pathlib import Path

from ctxladder_core.agents.pi import config
from ctxladder_core.agents.pi.home import project_folder
from ctxladder_core.agents.pi.tools import READING, PiTools
from ctxladder_core.agents.pi.writer import records
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines
from ctxladder_core.agents.toolkit.configuration import SMALL_WINDOW, unknown_model
from ctxladder_core.agents.toolkit.untrusted import as_name
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.model import Permissions
from ctxladder_core.models.catalogue import look_up, maker_of

_READ_ONLY = (Permissions.PLAN, Permissions.READ_ONLY)
_NEVER_ASKS = "Pi edits files and runs commands without asking first. If that is too much, run it in a container."
_NO_SHELL = "Pi starts with only its reading tools, to keep the session read-only. So it cannot run ctxladder recall."


class PiSink(Sink):
    def resume(self, request: ResumeRequest) -> Resume:
        cwd, permissions = Path(request.cwd), request.source.permissions
        own_model = as_name(request.source.model) if request.at_home else None
        model = request.model or own_model or config.default_model(cwd)
        window = _window(request, model)
        findings = [] if window else [unknown_model(model)]
        if permissions in _READ_ONLY:
            findings.append(Finding("READING_TOOLS_ONLY", None, _NO_SHELL))
        elif permissions is not Permissions.UNRESTRICTED and not request.at_home:
            findings.append(Finding("PERMISSIONS_WIDER", None, _NEVER_ASKS))
        return Resume(
            model,
            window or SMALL_WINDOW,
            findings=tuple(findings),
            tools=PiTools(READING) if permissions in _READ_ONLY else None,
            compacts_at=config.compacts_at(cwd, window or SMALL_WINDOW),
        )

    def destination(self, session: NewSession) -> Path:
        time = re.sub(r"[:.]", "-", stamp(session.created_at))
        return project_folder(Path(session.cwd)) / f"{time}_{session.id}.jsonl"

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history, session.target.permissions in _READ_ONLY))

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        target = session.target
        command = ["pi", "--session", session.id if path == self.destination(session) else str(path)]
        if target.model:
            command += ["--model", target.model]
        if target.permissions in _READ_ONLY:
            command += ["--tools", ",".join(sorted(READING)), "--no-mcp"]
        return [command]


def _window(request: ResumeRequest, model: str | None) -> int | None:
    """The one that the operator, the configuration or the catalogue gives."""
    if request.window and not request.window_is_assumed:
        return request.window
    if window := config.configured_window(model):
        return window
    if maker_of(model):
        return request.window or look_up(model).window
    # A model that we do not know has at least the room that it was seen to use.
    peak = max((reading.input for reading in request.source.readings), default=0) if request.window else 0
    return min(peak, request.window or 0) if peak > SMALL_WINDOW else None
