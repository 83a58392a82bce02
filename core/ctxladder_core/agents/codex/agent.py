"""Codex."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.codex.catalogue import result_bytes
from ctxladder_core.agents.codex.config import DEFAULT_PROVIDER, rule_files
from ctxladder_core.agents.codex.home import home as own_folder
from ctxladder_core.agents.codex.integration import CodexIntegration
from ctxladder_core.agents.codex.permissions import restrictions
from ctxladder_core.agents.codex.reader import NAME
from ctxladder_core.agents.codex.sink import CodexSink
from ctxladder_core.agents.codex.source import CodexSource
from ctxladder_core.agents.codex.tools import CodexTools
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.permissions import Permissions, Restriction
from ctxladder_core.tokens.catalogue import Maker, Model


class Codex(Agent):
    name = NAME
    title = "Codex"
    program = "codex"
    source = CodexSource()
    sink = CodexSink()
    integration = CodexIntegration()
    tools = CodexTools()
    maker = Maker.OPENAI
    overhead = 11_000

    def rule_files(self, cwd: Path) -> list[Path]:
        return rule_files(cwd)

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        return [path for path in self.rule_files(cwd) if path.is_relative_to(own_folder())]

    def permissions_of(self, session: Conversation, granted: Permissions | None) -> Permissions | None:
        """A read-only sandbox stands for asking first, if we made it so. A fork loses our record of that."""
        has_left_plan_mode = granted is Permissions.PLAN and session.native.get("approval_policy") == "on-request"
        asks = session.permissions is Permissions.READ_ONLY and (granted is Permissions.ASK or has_left_plan_mode)
        return Permissions.ASK if asks else session.permissions

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return restrictions(native, cwd)

    def recipient(self, model: str | None, settings: Mapping[str, str]) -> str:
        return f"{NAME}/{settings.get('model_provider', DEFAULT_PROVIDER)}"

    def model(self, name: str | None) -> Model:
        model = super().model(name)
        return replace(model, meter=replace(model.meter, result_bytes=result_bytes(name)))
