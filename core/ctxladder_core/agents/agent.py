"""What an agent is made of. `docs/architecture.md` says how to add one."""

from abc import ABC
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from ctxladder_core.agents.integration import Integration
from ctxladder_core.agents.kit.tools import Tools
from ctxladder_core.agents.sink import Sink
from ctxladder_core.agents.source import Source
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.permissions import Permissions, Restriction
from ctxladder_core.tokens.catalogue import Maker, Model, look_up


class Agent(ABC):
    name: ClassVar[str]
    """As in `--to`, and in the `provider` of a report."""
    title: ClassVar[str]
    """Its name for people."""
    program: ClassVar[str | None] = None
    """Its command, by which we tell that it is installed."""
    variant_of: ClassVar[str | None] = None
    """The agent whose sessions it writes, if it only forces one of that agent's formats. It is never offered."""
    source: ClassVar[Source | None] = None
    """Finds and reads its sessions."""
    sink: ClassVar[Sink | None] = None
    """Writes sessions that it resumes."""
    integration: ClassVar[Integration | None] = None
    """Puts our hooks and status line into it."""
    tools: ClassVar[Tools] = Tools()
    maker: ClassVar[Maker | None] = None
    """The maker of its models, if it is built for one."""
    overhead: ClassVar[int] = 0
    """The tokens of its system prompt and tools."""
    names_providers: ClassVar[bool] = False
    """Its models are named `provider/model`."""
    usual_permissions: ClassVar[Permissions] = Permissions.ASK
    """Those of a session that states none, while it stays in this agent. In any other, it asks."""

    def rule_files(self, cwd: Path) -> list[Path]:
        """The existing files of standing instructions that it loads by itself when it works in `cwd`."""
        return []

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        """Those of them that are the person's own, even if they lie in the project."""
        return []

    def role_files(self, native: Mapping[str, str], cwd: Path) -> list[Path]:
        """The files of instructions that only a session with these settings loads."""
        return []

    def permissions_of(self, session: Conversation, granted: Permissions | None) -> Permissions | None:
        """A session's mode, given the one that an export started it in."""
        return session.permissions

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        """What its configuration, and a session's own settings, keep it from doing unasked in `cwd`."""
        return ()

    def recipient(self, model: str | None, settings: Mapping[str, str]) -> str:
        """Who is sent a session with this model and these settings: the agent, and its provider if it has several."""
        name = self.variant_of or self.name
        return f"{name}/{(model or '').partition('/')[0]}" if self.names_providers else name

    def model(self, name: str | None) -> Model:
        """A model, as this agent runs it."""
        model = look_up(name, self.maker)
        return replace(model, meter=replace(model.meter, overhead=self.overhead))
