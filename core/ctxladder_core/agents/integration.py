"""How our hooks and status line get into an agent, and out again. Whoever runs the commands is outside the core."""

from pathlib import Path
from typing import Any, ClassVar

PLUGIN = "ctxladder"
"""The name of our plugin, and of the marketplace that holds nothing else."""

JsonObject = dict[str, Any]


class Integration:
    plugin_command: ClassVar[tuple[str, ...]]
    install_verb: ClassVar[str]
    uninstall_verb: ClassVar[str]
    first_use: ClassVar[str] = ""
    """What the person has to do in the agent before the hooks run."""

    def install_commands(self, marketplace: Path) -> list[list[str]]:
        return [
            [*self.plugin_command, "marketplace", "add", str(marketplace)],
            [*self.plugin_command, self.install_verb, f"{PLUGIN}@{PLUGIN}"],
        ]

    def remove_commands(self) -> list[list[str]]:
        return [
            [*self.plugin_command, self.uninstall_verb, f"{PLUGIN}@{PLUGIN}"],
            [*self.plugin_command, "marketplace", "remove", PLUGIN],
        ]

    def settings_file(self) -> Path | None:
        """The JSON file that takes what a plugin cannot set."""
        return None

    def without_plugin(self, settings: JsonObject) -> JsonObject:
        """A copy without the entries that the agent's plugin commands are meant to change."""
        return settings

    def with_ours(self, settings: JsonObject, program: str) -> JsonObject:
        """A copy in which they are set, once. Raises ValueError if the settings have a shape that we do not know."""
        return settings

    def without_ours(self, settings: JsonObject, original: JsonObject | None) -> JsonObject:
        """A copy without what we added to `original`, if that is known, and with all other changes."""
        return settings
