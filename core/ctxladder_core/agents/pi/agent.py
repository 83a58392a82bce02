"""Pi."""

from dataclasses import replace
from pathlib import Path

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.pi import config, home
from ctxladder_core.agents.pi.reader import NAME
from ctxladder_core.agents.pi.sink import PiSink
from ctxladder_core.agents.pi.source import PiSource
from ctxladder_core.agents.pi.tools import PiTools
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.tokens.catalogue import Model


class Pi(Agent):
    name = NAME
    title = "Pi"
    program = "pi"
    source = PiSource()
    sink = PiSink()
    tools = PiTools()
    names_providers = True
    overhead = 1_500
    usual_permissions = Permissions.UNRESTRICTED

    def rule_files(self, cwd: Path) -> list[Path]:
        return home.rule_files(cwd)

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        return [path for path in self.rule_files(cwd) if path.is_relative_to(home.home())]

    def model(self, name: str | None) -> Model:
        model, window = super().model(name), config.configured_window(name)
        return replace(model, window=window, largest_window=0) if window else model
