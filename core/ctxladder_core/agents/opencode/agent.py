"""OpenCode, 1.x and 2.x."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import ClassVar

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.opencode.config import Config
from ctxladder_core.agents.opencode.home import config_folder
from ctxladder_core.agents.opencode.permissions import Mode
from ctxladder_core.agents.opencode.records import NAME, Version
from ctxladder_core.agents.opencode.restrictions import restrictions_of
from ctxladder_core.agents.opencode.rules import rule_files
from ctxladder_core.agents.opencode.sink import PROGRAM, OpenCodeSink
from ctxladder_core.agents.opencode.source import OpenCodeSource
from ctxladder_core.agents.opencode.tools import OpenCodeTools
from ctxladder_core.conversation.permissions import Restriction


class _OpenCode(Agent):
    program = PROGRAM
    sink: ClassVar[OpenCodeSink]
    tools = OpenCodeTools(Version.V2)
    names_providers = True
    overhead = 7_000

    def configured_window(self, model: str | None, cwd: str) -> int | None:
        return Config(cwd).limits(model).context or None

    def rule_files(self, cwd: Path) -> list[Path]:
        return rule_files(self.sink.version()[0], cwd)

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        return [path for path in self.rule_files(cwd) if path.is_relative_to(config_folder())]

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return restrictions_of(Mode.from_settings(native), Config(str(cwd)), cwd)


class OpenCode(_OpenCode):
    """As a target, it is the version that has used the database."""

    name = NAME
    title = "OpenCode"
    source = OpenCodeSource()
    sink = OpenCodeSink()


class OpenCode1(_OpenCode):
    name = f"{NAME}1"
    title = "OpenCode 1.x"
    variant_of = NAME
    sink = OpenCodeSink(Version.V1)
    tools = OpenCodeTools(Version.V1)
