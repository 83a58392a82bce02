"""Gemini CLI."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.gemini import config, home, policies
from ctxladder_core.agents.gemini.reader import NAME
from ctxladder_core.agents.gemini.sink import GeminiSink
from ctxladder_core.agents.gemini.source import GeminiSource
from ctxladder_core.agents.gemini.tools import GeminiTools
from ctxladder_core.conversation.permissions import Restriction
from ctxladder_core.tokens.catalogue import Maker, Model


class Gemini(Agent):
    name = NAME
    title = "Gemini CLI"
    program = "gemini"
    source = GeminiSource()
    sink = GeminiSink()
    tools = GeminiTools()
    maker = Maker.GOOGLE
    overhead = config.OVERHEAD

    def rule_files(self, cwd: Path) -> list[Path]:
        return config.rule_files(cwd)

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        return [path for path in self.rule_files(cwd) if path.is_relative_to(home.home())]

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return policies.restrictions(cwd)

    def model(self, name: str | None) -> Model:
        model = super().model(name)
        return replace(model, window=config.window_of(name) or model.window, images=config.IMAGES)
