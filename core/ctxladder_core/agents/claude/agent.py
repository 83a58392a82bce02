"""Claude Code: where its sessions are, how a new one resumes, and how we get into its settings."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents.agent import PLUGIN, Agent, CompactionPlugin, Presence
from ctxladder_core.agents.claude.config import (
    Config,
    config_for,
    home,
    is_own_model,
    project_folder,
    projects,
    rule_files,
    settings_path,
)
from ctxladder_core.agents.claude.hooks import PLUGIN_FOLDER
from ctxladder_core.agents.claude.notices import OWN_PLUGIN
from ctxladder_core.agents.claude.permissions import (
    ALLOW_RULES,
    agent_file,
    as_settings,
    finds_agent,
    restrictions,
    unknown_agent,
)
from ctxladder_core.agents.claude.reader import EFFORTS, PERMISSION_MODES, ClaudeReader
from ctxladder_core.agents.claude.records import CHAIN_TYPES, SIDE_TYPES
from ctxladder_core.agents.claude.tools import ClaudeTools
from ctxladder_core.agents.claude.writer import (
    ClaudeSetup,
    copy_plan_and_tasks,
    plan_and_tasks_of,
    records,
    remove_plan_and_tasks,
)
from ctxladder_core.agents.kit.config import Settings
from ctxladder_core.agents.kit.writer import Command, History, NewSession, Resume, ResumeRequest, json_lines
from ctxladder_core.base.machine import is_running
from ctxladder_core.base.paths import name_of
from ctxladder_core.base.shells import in_a_hook
from ctxladder_core.conversation.permissions import Permissions, Restriction
from ctxladder_core.records.decoding import JsonObject
from ctxladder_core.records.files import Sample
from ctxladder_core.tokens.catalogue import (
    LONG_WINDOW,
    USUAL_CLAUDE_WINDOW,
    Maker,
    Model,
    ModelWindow,
    is_current_claude,
    window_of,
    without_long_window,
)

_GUARD_TOKENS = 220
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

# The shell shows both, so the person's own line does not depend on us.
_BOTH = """input=$(cat); printf '%s\\n' "$(printf '%s\\n' "$input" | (eval {theirs}))"; printf %s "$input" | {ours}"""
_BEFORE, _BETWEEN, _ = re.split(r"\{\w+\}", _BOTH)
_OURS = re.compile(r"""((?:[^\s'"]|'[^'\n]*+'|"[^"\n]*+")++) statusline(?: [-\w. =]*)?""")
_PLUGIN_TABLES = {"enabledPlugins": f"{PLUGIN}@{PLUGIN}", "extraKnownMarketplaces": PLUGIN}
"""Each with the key that the client's own commands add to it. They leave the tables behind, empty."""


class Claude(Agent[ClaudeSetup]):
    name, title, program = "claude", "Claude Code", "claude"
    reader, tools, maker = ClaudeReader, ClaudeTools(), Maker.ANTHROPIC
    account_variable, continues_at_the_reset = "CLAUDE_CONFIG_DIR", True
    plugin_verbs = "install", "uninstall"

    def folders(self) -> list[Path]:
        return [projects(self.machine)]

    def files(self, archived: bool) -> Iterable[tuple[str, Path]]:
        paths = [] if archived else sorted(projects(self.machine).glob("*/*.jsonl"))
        return {path.stem: path for path in paths if not path.name.startswith("agent-")}.items()

    def claims(self, location: Path, first: Sample | None) -> bool:
        if not first or first.is_document:
            return False
        record, kind = first.record, str(first.record.get("type"))
        if kind in CHAIN_TYPES:
            return "uuid" in record or "message" in record
        return kind in SIDE_TYPES and not {"sessionId", "leafUuid", "messageId"}.isdisjoint(record)

    def plan_resume(self, request: ResumeRequest) -> Resume[ClaudeSetup]:
        cwd = Path(request.cwd)
        config = config_for(self.machine, cwd)
        model, mode = _model(request, config), _permission_mode(request, config) or ""
        known = config.window(model)
        # With no usage figure in it, a session on a Claude model starts in the usual window, whatever its source had.
        window = min(known.tokens, request.window(known)) if is_own_model(model or "best") else request.window(known)
        percent = config.number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE") or 100
        compacts_at = min(window - _COMPACTION_BUFFER, window * percent // 100)
        served = request.native.get("served_model", "") if model == request.own_model else ""
        agent, effort = request.native.get("agent", ""), request.native.get("effort", "")
        lost = agent and not finds_agent(self.machine, agent, cwd)
        plan, tasks = plan_and_tasks_of(self.machine, request.source) if request.at_home else (None, None)
        setup = ClaudeSetup(
            mode, "" if lost else agent, effort if effort in EFFORTS and not request.model else "", plan, tasks
        )
        return Resume(
            model,
            window,
            setup,
            native={"agent": setup.agent, "served_model": served},
            compacts_at=compacts_at if compacts_at > 0 else None,
            permissions=PERMISSION_MODES.get(mode),
            in_words=_IN_WORDS.get(mode, ""),
            unheld=(unknown_agent(agent),) if lost else (),
        )

    def destination(self, session: NewSession[ClaudeSetup]) -> Path:
        return projects(self.machine) / project_folder(os.path.realpath(session.cwd)) / f"{session.id}.jsonl"

    def encode(self, session: NewSession[ClaudeSetup], history: History) -> Iterator[bytes]:
        return json_lines(records(session, history))

    def write_companions(self, session: NewSession[ClaudeSetup]) -> None:
        copy_plan_and_tasks(self.machine, session)

    def retract(self, session_id: str) -> None:
        remove_plan_and_tasks(self.machine, session_id)

    def commands(self, session: NewSession[ClaudeSetup], path: Path) -> list[Command]:
        if path.suffix == ".jsonl" and path != self.destination(session):
            return [["claude", "--resume", str(path), *_flags(session)]]
        return super().commands(session, path)

    def start_command(self, session: NewSession[ClaudeSetup]) -> Command:
        return ["claude", "--resume", session.id, *_flags(session)]

    def login_check(self, cwd: Path) -> Command:
        return ["claude", "auth", "status"]

    def presence(self, session_id: str) -> Presence | None:
        """Each running client has a file, which follows it from session to session and outlasts a kill."""
        markers = (Settings.read(path) for path in (home(self.machine) / "sessions").glob("*.json"))
        own = [marker for marker in markers if marker.text("sessionId") == session_id]
        if not (states := {marker.text("status") for marker in own if _is_running(marker)}):
            return Presence.CLOSED if own else None
        return Presence.BUSY if states & {"busy", "waiting"} else Presence.IDLE if "idle" in states else Presence.OPEN

    def model(self, name: str | None) -> Model:
        model = super().model(name)
        overhead = 26_000 if is_current_claude(name) else 20_000
        return replace(model, meter=replace(model.meter, overhead=overhead, guard=_GUARD_TOKENS))

    def recipient(self, model: str | None, native: Mapping[str, str]) -> str:
        """Another maker's model is behind a gateway."""
        served = native.get("served_model") or model
        return self.name if not served or is_own_model(served) else f"{self.name}/gateway"

    def window(self, model: str | None, cwd: str) -> ModelWindow:
        return config_for(self.machine, Path(cwd)).window(model)

    def working_window(self, model: str | None, cwd: str, largest: int) -> int:
        is_long = model and largest > USUAL_CLAUDE_WINDOW and is_own_model(model)
        return min(
            largest, self.window(f"{without_long_window(model or '')}{LONG_WINDOW}" if is_long else model, cwd).tokens
        )

    def rule_files(self, cwd: Path) -> list[Path]:
        return rule_files(self.machine, cwd)

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        shared = rule_files(self.machine, cwd, only_shared=True)
        return [path for path in self.rule_files(cwd) if path not in shared]

    def role_files(self, native: Mapping[str, str], cwd: Path) -> list[Path]:
        return [path] if "agent" in native and (path := agent_file(self.machine, native["agent"], cwd)) else []

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return restrictions(self.machine, native, cwd)

    def settings_file(self) -> Path:
        """It takes hooks from a plugin, but a status line and allow rules only from here."""
        return settings_path(self.machine)

    def compaction_plugin(self) -> CompactionPlugin:
        """It is apart from our hooks, since Codex refuses a plugin that has a module."""
        folder = home(self.machine) / PLUGIN_FOLDER
        about = {"name": OWN_PLUGIN, "description": "Shrinks the session with no model request."}
        others: dict[Path, JsonObject] = {
            folder / ".claude-plugin/plugin.json": about,
            folder / "hooks/hooks.json": {"modules": ["./register.js"]},
        }
        return CompactionPlugin("2.1.358", folder, folder / "hooks/register.js", others)

    def without_plugin(self, settings: JsonObject) -> JsonObject:
        settings = deepcopy(settings)
        for table, key in _PLUGIN_TABLES.items():
            if isinstance(settings.get(table), dict):
                settings[table].pop(key, None)
        return settings

    def with_ours(self, settings: JsonObject, program: str) -> JsonObject:
        settings = deepcopy(settings)
        line, allowed = _parts(settings)
        earlier, theirs = line.get("command", ""), _their_command(line)
        flags = earlier.rpartition(" statusline")[2] if earlier != theirs else ""
        ours = f"{in_a_hook(program)} statusline{flags}"
        command = _BOTH.format(theirs=shlex.quote(theirs), ours=ours) if theirs else ours
        if not theirs or self._has_a_posix_shell():
            settings["statusLine"] = line | {"type": "command", "command": command}
        added = [rule for rule in ALLOW_RULES if rule not in allowed]
        settings["permissions"] = settings.get("permissions", {}) | {"allow": allowed + added}
        return settings

    def _has_a_posix_shell(self) -> bool:
        """On Windows, it runs the status line in Git Bash if there is one, and else in PowerShell."""
        machine = self.machine
        return sys.platform != "win32" or "CLAUDE_CODE_GIT_BASH_PATH" in machine.environ or bool(machine.program("git"))

    def without_ours(self, settings: JsonObject, original: JsonObject | None) -> JsonObject:
        settings = deepcopy(settings)
        line, allowed = _parts(settings)
        command, theirs = line.get("command", ""), _their_command(line)
        if original is None and command == theirs:
            return settings  # Any rules like ours are the person's own.
        original = original or {}
        first_line, first_allowed = _parts(original)
        if command not in (theirs, first_line.get("command")):
            settings["statusLine"] = line | {"command": theirs} if theirs else first_line
        allowed[:] = [rule for rule in allowed if rule not in ALLOW_RULES or rule in first_allowed]
        _drop_if_emptied(settings.get("permissions", {}), original.get("permissions", {}), "allow")
        _drop_if_emptied(settings, original, "statusLine", "permissions", *_PLUGIN_TABLES)
        return settings


def _flags(session: NewSession[ClaudeSetup]) -> list[str]:
    target = session.target
    options = {
        "model": target.model,
        "effort": session.setup.effort,
        "agent": session.setup.agent,
        "permission-mode": session.setup.permission_mode,
        "settings": as_settings(target.restrictions, Path(session.cwd)) if target.restrictions else None,
        "allowedTools": ",".join(ALLOW_RULES),
    }
    return [f"--{name}={value}" for name, value in options.items() if value]


def _is_running(marker: Settings) -> bool:
    return is_running(marker.count("pid") or 0, str(marker.value("procStart") or ""))


def _model(request: ResumeRequest, config: Config) -> str | None:
    model, refused = request.model or request.own_model or config.model, request.source.refused
    if not model or not config.allows_long_window or (refused and refused.is_beyond_plan and not request.model):
        return model and without_long_window(model)
    # A transcript seldom says that its model had the long window. Its size or the settings may show it.
    usual = window_of(without_long_window(model)).tokens
    outgrown = is_own_model(model) and max(request.peak, request.stated_window or 0) > usual
    is_long = (
        outgrown or model != without_long_window(model) or (config.asks_for_long_window(model) and not request.model)
    )
    return without_long_window(model) + LONG_WINDOW if is_long else model


def _permission_mode(request: ResumeRequest, config: Config) -> str | None:
    """No file of ours switches the checks off: an unrestricted session gets whatever the person has configured."""
    permissions, own = request.permissions, request.native.get("permission_mode", "")
    if own in _IN_WORDS and PERMISSION_MODES[own] is permissions:
        return own
    if not request.own and permissions is Permissions.ACCEPT_EDITS and config.permission_mode in _ASKING_MODES:
        return config.permission_mode
    return _MODES.get(permissions)


def _parts(settings: JsonObject) -> tuple[JsonObject, list[object]]:
    """The status line and the allow rules."""
    line, permissions = settings.get("statusLine", {}), settings.get("permissions", {})
    if not (isinstance(line, dict) and isinstance(line.get("command", ""), str)):
        raise ValueError("statusLine is not an object with a command")
    if not (isinstance(permissions, dict) and isinstance(allowed := permissions.get("allow", []), list)):
        raise ValueError("permissions.allow is not a list")
    return line, allowed


def _their_command(line: JsonObject) -> str:
    command: str = line.get("command", "")
    if command.startswith(_BEFORE) and _BETWEEN in command:
        return " ".join(shlex.split(command.removeprefix(_BEFORE).rpartition(_BETWEEN)[0]))
    program = name_of(match[1].strip("'\"")) if (match := _OURS.fullmatch(command)) else ""
    return "" if program.removesuffix(".exe") == PLUGIN else command


def _drop_if_emptied(table: JsonObject, original: JsonObject, *keys: str) -> None:
    for key in keys:
        if key not in original and table.get(key) in ({}, []):
            del table[key]
