"""Codex takes hooks from a plugin. It has no status line that runs a command."""

from ctxladder_core.agents.integration import Integration


class CodexIntegration(Integration):
    plugin_command = ("codex", "plugin")
    install_verb, uninstall_verb = "add", "remove"
    first_use = 'At its next start, Codex says "Hooks need review". They run once you trust them.'
