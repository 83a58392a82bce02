"""What Claude Code's settings and environment say about a session in one folder."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctxladder_core.agents.claude.home import home
from ctxladder_core.agents.toolkit.arguments import count_at, text_at
from ctxladder_core.agents.toolkit.configuration import as_name, settings_in, table_at


_YES = ("1", "true", "yes", "on")


@dataclass(frozen=True, slots=True)
class Config:
    model: str | None
    permission_mode: str
    allows_long_window: bool
    window_limit: int | None
    """The window to which it keeps, whatever the model could take."""
    compacts_at_percent: int | None
    reads_both_rule_files: bool


def config_for(cwd: Path) -> Config:
    layers = [
        settings_in(path, json.loads)
        for path in (home() / "settings.json", cwd / ".claude/settings.json", cwd / ".claude/settings.local.json")
    ]

    def merged(*keys: str) -> dict[str, Any]:
        tables = layers
        for key in keys:
            tables = [table_at(table, key) for table in tables]
        return {key: value for table in tables for key, value in table.items()}

    settings, environment = merged(), dict(os.environ) | {name: str(value) for name, value in merged("env").items()}

    def number(name: str) -> int | None:
        text = environment.get(name, "")
        return int(text) or None if text.isdecimal() and len(text) < 10 else None

    model = as_name(environment.get("ANTHROPIC_MODEL") or settings.get("model"))
    limits = (
        number("CLAUDE_CODE_AUTO_COMPACT_WINDOW") or count_at(settings, "autoCompactWindow"),
        number("CLAUDE_CODE_MAX_CONTEXT_TOKENS"),
    )
    rule_files = merged("pluginConfigs", "agents-md@builtin", "options").get("instructionFiles")
    return Config(
        model=None if model == "default" else model,
        permission_mode=text_at(merged("permissions"), "defaultMode"),
        allows_long_window=environment.get("CLAUDE_CODE_DISABLE_1M_CONTEXT", "").lower() not in _YES,
        window_limit=min(filter(None, limits), default=None),
        compacts_at_percent=number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"),
        reads_both_rule_files=rule_files == "claude-md-and-agents-md",
    )
