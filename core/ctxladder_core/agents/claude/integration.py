"""Claude Code takes hooks from a plugin, but a status line and allow rules only from its settings."""

import re
import shlex
from copy import deepcopy
from pathlib import Path

from ctxladder_core.agents.claude.config import settings_path
from ctxladder_core.agents.claude.sink import ALLOW_RULES
from ctxladder_core.agents.integration import PLUGIN, Integration, JsonObject

# The shell shows both, so the person's own line does not depend on us.
_BOTH = """input=$(cat); printf '%s\\n' "$(printf '%s\\n' "$input" | (eval {theirs}))"; printf %s "$input" | {ours}"""
_BEFORE, _BETWEEN, _ = re.split(r"\{\w+\}", _BOTH)
_OURS = re.compile(r"(?:(?:[^\s']*/)?ctxladder|'/[^\n]*/ctxladder') statusline(?: [-\w. =]*)?")
_PLUGIN_TABLES = {"enabledPlugins": f"{PLUGIN}@{PLUGIN}", "extraKnownMarketplaces": PLUGIN}
"""Each with the key that the client's own commands add to it. They leave the tables behind, empty."""


class ClaudeIntegration(Integration):
    plugin_command = ("claude", "plugin")
    install_verb, uninstall_verb = "install", "uninstall"

    def settings_file(self) -> Path:
        return settings_path()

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
        ours = f"{shlex.quote(program)} statusline{flags}"
        command = _BOTH.format(theirs=shlex.quote(theirs), ours=ours) if theirs else ours
        settings["statusLine"] = line | {"type": "command", "command": command}
        added = [rule for rule in ALLOW_RULES if rule not in allowed]
        settings["permissions"] = settings.get("permissions", {}) | {"allow": allowed + added}
        return settings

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
    return "" if _OURS.fullmatch(command) else command


def _drop_if_emptied(table: JsonObject, original: JsonObject, *keys: str) -> None:
    for key in keys:
        if key not in original and table.get(key) in ({}, []):
            del table[key]
