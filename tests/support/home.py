"""The environment in which nothing reaches the real home."""

from ctxladder_core import Machine
from ctxladder_core.agents import agent_named

_FOLDERS = {
    "HOME": "",
    "USERPROFILE": "",
    "APPDATA": "config",
    "LOCALAPPDATA": "data",
    "PROGRAMDATA": "system",
    "PROGRAMFILES": "system",
    "CLAUDE_CONFIG_DIR": ".claude",
    "CLAUDE_CODE_MANAGED_SETTINGS_PATH": "system/claude",
    "CODEX_HOME": ".codex",
    "GEMINI_CLI_HOME": "",
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": "system/gemini-defaults.json",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH": "system/gemini-settings.json",
    "OPENCODE_TEST_MANAGED_CONFIG_DIR": "system/opencode",
    "PI_CODING_AGENT_DIR": ".pi/agent",
    "XDG_CACHE_HOME": "cache",
    "XDG_CONFIG_HOME": "config",
    "XDG_DATA_HOME": "data",
    "XDG_STATE_HOME": "state",
}
SETTINGS_PREFIXES = ("ANTHROPIC_", "CLAUDE_", "CODEX_", "GEMINI_", "OPENCODE_", "PI_")
"""The agents' other variables, which would change their models and their folders."""


def scratch_home(folder):
    return {name: str(folder / inside) for name, inside in _FOLDERS.items()}


def here():
    """The machine of the running test, with its scratch home."""
    return Machine.current()


def agent_here(name):
    return agent_named(name, here())
