"""Where a new transcript goes, and how Claude Code resumes it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctxladder_core.agents.claude import plan_and_tasks
from ctxladder_core.agents.claude.config import Config, config_for
from ctxladder_core.agents.claude.home import project_folder, projects
from ctxladder_core.agents.claude.permissions import as_settings, finds_agent, unknown_agent
from ctxladder_core.agents.claude.settings import EFFORTS, PERMISSION_MODES
from ctxladder_core.agents.claude.writer import records
from ctxladder_core.agents.kit.permissions import OWN_COMMANDS
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink, json_lines
from ctxladder_core.base.files import StagedFile
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.tokens.catalogue import LONG_WINDOW, Maker, look_up, maker_of

ALLOW_RULES = tuple(f"Bash({command})" for command in OWN_COMMANDS)
"""All that a model may do unasked because of us."""

_SHORT_WINDOW = 200_000
_COMPACTION_BUFFER = 33_000
_MODES = {
    Permissions.PLAN: "plan",
    Permissions.READ_ONLY: "plan",
    Permissions.ASK: "default",
    Permissions.ACCEPT_EDITS: "acceptEdits",
}
"""With no mode stated, a session may open in auto mode. Every version takes `default`, the newer name is `manual`."""
_ASKING_MODES = ("plan", "default", "manual", "dontAsk")
_IN_WORDS = {
    "auto": "auto mode: its own checks approve what it does",
    "dontAsk": "does only what its settings allow, and never asks",
}


class ClaudeSink(Sink):
    def resume(self, request: ResumeRequest) -> Resume:
        config = config_for(Path(request.cwd))
        model = _model(request, config)
        window = min(filter(None, (_window(model, config), config.window_limit)))
        compacts_at = min(window - _COMPACTION_BUFFER, window * (config.compacts_at_percent or 100) // 100)
        if request.window and not request.window_is_assumed:
            window = min(window, request.window)
        cwd, native, mode = Path(request.cwd), request.native, _permission_mode(request, config)
        agent, effort = native.get("agent", ""), native.get("effort")
        lost = agent and not finds_agent(agent, cwd)
        settings = {
            "permission_mode": mode,
            "agent": "" if lost else agent,
            "effort": effort if effort in EFFORTS and not request.model else "",
        }
        return Resume(
            model,
            window,
            {key: value for key, value in settings.items() if value} | plan_and_tasks.locate(request),
            compacts_at=compacts_at if compacts_at > 0 else None,
            permissions=PERMISSION_MODES.get(mode or ""),
            in_words=_IN_WORDS.get(mode or "", ""),
            unheld=(unknown_agent(agent),) if lost else (),
        )

    def destination(self, session: NewSession) -> Path:
        return projects() / project_folder(os.path.realpath(session.cwd)) / f"{session.id}.jsonl"

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return json_lines(records(session, history))

    @contextmanager
    def stage(self, session: NewSession, history: History, path: Path) -> Iterator[StagedFile]:
        # Wherever the transcript goes, the client looks for these in its own folder.
        with super().stage(session, history, path) as staged, plan_and_tasks.copied(session):
            yield staged

    def retract(self, session_id: str) -> None:
        plan_and_tasks.remove(session_id)

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        target = session.target
        options = {
            "model": target.model,
            "effort": target.settings.get("effort"),
            "agent": target.settings.get("agent"),
            "permission-mode": target.settings.get("permission_mode"),
            "settings": as_settings(target.restrictions, Path(session.cwd)) if target.restrictions else None,
            "allowedTools": ",".join(ALLOW_RULES),
        }
        flags = [f"--{name}={value}" for name, value in options.items() if value]
        if path.suffix == ".jsonl" and path != self.destination(session):
            return [["claude", "--resume", str(path), *flags]]
        return [*self.install_commands(session, path), ["claude", "--resume", session.id, *flags]]


def _model(request: ResumeRequest, config: Config) -> str | None:
    model = request.model or request.own_model or config.model
    if not model or not config.allows_long_window:
        return model and model.removesuffix(LONG_WINDOW)
    # A transcript seldom says that its model had the long window. Its size or the settings may show it.
    long = model.removesuffix(LONG_WINDOW) + LONG_WINDOW
    outgrown = (request.window or 0) > look_up(model, Maker.ANTHROPIC).window
    return long if outgrown or (config.model == long and not request.model) else model


def _window(model: str | None, config: Config) -> int:
    """An alias, or no name at all, means another model in each version, so it gets the smaller candidate."""
    if not (model and config.allows_long_window and (maker_of(model) or model.endswith(LONG_WINDOW))):
        return _SHORT_WINDOW
    # With no usage figure in it, a session on a current model starts in the working window, suffix or not.
    return look_up(model, Maker.ANTHROPIC).window


def _permission_mode(request: ResumeRequest, config: Config) -> str | None:
    """No file of ours switches the checks off: an unrestricted session gets whatever the person has configured."""
    permissions, own = request.permissions, request.native.get("permission_mode", "")
    if own in _IN_WORDS and PERMISSION_MODES[own] is permissions:
        return own
    if not request.own and permissions is Permissions.ACCEPT_EDITS and config.permission_mode in _ASKING_MODES:
        return config.permission_mode
    return _MODES.get(permissions)
