"""How our hooks and status line get into an agent, and out again. Whoever runs the commands is outside the core."""

from pathlib import Path
from typing import Any, ClassVar

PLUGIN = "ctxladder"
"""The name of our plugin, and of the marketplace that holds nothing else."""

Settings = dict[str, Any]


class Integration:
    first_use: ClassVar[str] = ""
    """What the person has to do in the agent before the hooks run."""

    def __init__(self, program: str, install: str, uninstall: str) -> None:
        """`install` and `uninstall` are the agent's words for what it does with a plugin."""
        self._plugin, self._install, self._uninstall = [program, "plugin"], install, uninstall

    def install_commands(self, marketplace: Path) -> list[list[str]]:
        return [
            [*self._plugin, "marketplace", "add", str(marketplace)],
            [*self._plugin, self._install, f"{PLUGIN}@{PLUGIN}"],
        ]

    def remove_commands(self) -> list[list[str]]:
        return [
            [*self._plugin, self._uninstall, f"{PLUGIN}@{PLUGIN}"],
            [*self._plugin, "marketplace", "remove", PLUGIN],
        ]
