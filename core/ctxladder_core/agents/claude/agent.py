"""Claude Code."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.claude.integration import ClaudeIntegration
from ctxladder_core.agents.claude.permissions import agent_file, restrictions
from ctxladder_core.agents.claude.reader import NAME
from ctxladder_core.agents.claude.rules import rule_files
from ctxladder_core.agents.claude.sink import ClaudeSink
from ctxladder_core.agents.claude.source import ClaudeSource
from ctxladder_core.agents.claude.tools import ClaudeTools
from ctxladder_core.conversation.permissions import Restriction
from ctxladder_core.tokens.catalogue import Maker, Model, is_current_claude

_GUARD_TOKENS = 220

_OWN_MODEL = re.compile("claude|opus|sonnet|haiku|fable|best|default", re.IGNORECASE)


class Claude(Agent):
    name = NAME
    title = "Claude Code"
    program = "claude"
    source = ClaudeSource()
    sink = ClaudeSink()
    integration = ClaudeIntegration()
    tools = ClaudeTools()
    maker = Maker.ANTHROPIC

    def rule_files(self, cwd: Path) -> list[Path]:
        return rule_files(cwd)

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        shared = rule_files(cwd, only_shared=True)
        return [path for path in rule_files(cwd) if path not in shared]

    def role_files(self, native: Mapping[str, str], cwd: Path) -> list[Path]:
        return [path] if "agent" in native and (path := agent_file(native["agent"], cwd)) else []

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return restrictions(native, cwd)

    def recipient(self, model: str | None, settings: Mapping[str, str]) -> str:
        """Another maker's model is behind a gateway."""
        return NAME if not model or _OWN_MODEL.search(model) else f"{NAME}/gateway"

    def working_window(self, model: str | None, largest: int) -> int:
        return min(largest, self.model(model).window) if is_current_claude(model) else largest

    def model(self, name: str | None) -> Model:
        model = super().model(name)
        overhead = 26_000 if is_current_claude(name) else 20_000
        return replace(model, meter=replace(model.meter, overhead=overhead, guard=_GUARD_TOKENS))
