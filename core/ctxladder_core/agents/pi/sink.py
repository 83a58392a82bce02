"""Where a new session goes, and how Pi resumes it."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ctxladder_core.agents.kit.config import SMALL_WINDOW, unknown_model
from ctxladder_core.agents.kit.permissions import protecting
from ctxladder_core.agents.pi import config
from ctxladder_core.agents.pi.guard import EXTENSION, guard_for
from ctxladder_core.agents.pi.home import project_folder
from ctxladder_core.agents.pi.records import THINKING_LEVELS, Guard
from ctxladder_core.agents.pi.tools import READING, USUAL, PiTools
from ctxladder_core.agents.pi.writer import records
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.tokens.catalogue import look_up, maker_of

_IN_WORDS = {
    Permissions.PLAN: "asks before it edits a file or runs a command, and is told that it is planning",
    Permissions.UNRESTRICTED: "edits files and runs commands unasked",
}


class PiSink(Sink):
    def resume(self, request: ResumeRequest) -> Resume:
        cwd = Path(request.cwd)
        model = request.model or request.own_model or config.default_model(cwd)
        window, thinking = _window(request, model), request.native.get("thinking", "")
        guard = guard_for(request.permissions, (*protecting(request), *request.restrictions), request.cwd)
        return Resume(
            model,
            window or SMALL_WINDOW,
            {
                **({"thinking": thinking} if thinking in THINKING_LEVELS and not request.model else {}),
                "guard": msgspec.json.encode(guard).decode(),
            },
            findings=() if window else (unknown_model(model),),
            tools=PiTools(USUAL | READING) if guard else None,
            compacts_at=config.compacts_at(cwd, window or SMALL_WINDOW),
            permissions=request.permissions,
            in_words=_IN_WORDS.get(request.permissions, ""),
        )

    def destination(self, session: NewSession) -> Path:
        time = re.sub(r"[:.]", "-", stamp(session.created_at))
        return project_folder(Path(session.cwd)) / f"{time}_{session.id}.jsonl"

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history, _guard(session)))

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        target = session.target
        command = ["pi", "--session", session.id if path == self.destination(session) else str(path)]
        if target.model:
            command += ["--model", target.model]
        if thinking := target.settings.get("thinking"):
            command += ["--thinking", thinking]
        if _guard(session):
            # With these, a look at the project needs no command, and so no approval.
            command += [
                "--tools",
                ",".join(f"+{tool}" for tool in sorted(READING - USUAL)),
                "--extension",
                str(EXTENSION),
            ]
        return [command]


def _guard(session: NewSession) -> Guard | None:
    guard: Guard | None = msgspec.json.decode(session.target.settings["guard"], type=Guard | None)
    return guard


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
