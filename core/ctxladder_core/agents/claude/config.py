"""What Claude Code's settings and environment say about a session in one folder."""

import os
import sys
from pathlib import Path

from msgspec import Struct

from ctxladder_core.agents.claude.home import home
from ctxladder_core.agents.kit.config import Settings, as_name
from ctxladder_core.base.files import main_checkout, repository_of

_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
_YES = ("1", "true", "yes", "on")


class Config(Struct, frozen=True):
    model: str | None
    permission_mode: str
    allows_long_window: bool
    window_limit: int | None
    """The window to which it keeps, whatever the model could take."""
    compacts_at_percent: int | None
    reads_both_rule_files: bool


def config_for(cwd: Path) -> Config:
    files = Settings.read(*settings_files(cwd))

    def variable(name: str) -> str:
        return str(files.value("env", name) or os.environ.get(name, ""))

    def number(name: str) -> int | None:
        text = variable(name)
        return int(text) or None if text.isdecimal() and len(text) < 10 else None

    model = as_name(variable("ANTHROPIC_MODEL") or files.text("model"))
    limits = (
        number("CLAUDE_CODE_AUTO_COMPACT_WINDOW") or files.count("autoCompactWindow"),
        number("CLAUDE_CODE_MAX_CONTEXT_TOKENS"),
    )
    rule_files = files.text("pluginConfigs", "agents-md@builtin", "options", "instructionFiles")
    return Config(
        model=None if model == "default" else model,
        permission_mode=files.text("permissions", "defaultMode"),
        allows_long_window=variable("CLAUDE_CODE_DISABLE_1M_CONTEXT").lower() not in _YES,
        window_limit=min(filter(None, limits), default=None),
        compacts_at_percent=number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"),
        reads_both_rule_files=rule_files == "claude-md-and-agents-md",
    )


def settings_path() -> Path:
    return home() / "settings.json"


def managed_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH") or _MANAGED.get(sys.platform, "/etc/claude-code"))


def settings_files(cwd: Path) -> list[Path]:
    """In the order in which they override each other. The last is the client's copy of an organisation's settings."""
    root = repository_of(cwd) or cwd
    local = (folder / ".claude/settings.local.json" for folder in dict.fromkeys((cwd, root, main_checkout(root))))
    managed = (managed_folder() / "managed-settings.json", *sorted(managed_folder().glob("managed-settings.d/*.json")))
    return [settings_path(), cwd / ".claude/settings.json", *local, *managed, home() / "remote-settings.json"]
