"""What an agent is made of. `docs/architecture.md` says how to add one."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import msgspec
from msgspec import Struct

from ctxladder_core.agents.integration import Integration
from ctxladder_core.agents.kit.tools import Tools, toolbox_of
from ctxladder_core.agents.sink import Sink
from ctxladder_core.agents.source import Listing, Source
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.permissions import Permissions, Restriction
from ctxladder_core.records.files import Sample
from ctxladder_core.records.session import OpenSession
from ctxladder_core.tokens.catalogue import Maker, Model, look_up


class Glance(Struct, frozen=True, array_like=True):
    """It may leave too much possible, and never too little."""

    folders: tuple[str, ...] | None = None
    """One of these is the session's folder. None if it may be any."""
    may_be_export: bool = True


class Agent:
    """All that ctxladder knows of one program, on one machine."""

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

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def folders(self) -> list[Path]:
        """Where it keeps sessions on this machine."""
        return self.source.folders() if self.source else []

    def listings(self, archived: bool = False) -> Iterable[Listing]:
        """Its sessions; or those that were put away, which no list shows but their ids still find."""
        found = () if not self.source else self.source.archived() if archived else self.source.listings()
        return (msgspec.structs.replace(each, agent=self.name) for each in found)

    def glance(self, location: Path) -> Glance:
        """What rules a session out of a search, at a small part of the cost of its summary."""
        return Glance()

    def other_files(self, location: Path) -> list[Path]:
        """The other files on which a session's history, title or folder depends, whether or not they exist."""
        return list(filter(None, [self.source.origin(location)])) if self.source else []

    def is_fork(self, location: Path) -> bool:
        """Whether a session's history begins in others. To read it whole is then to read all of those."""
        return bool(self.source and self.source.origin(location))

    def claims(self, location: Path, first: Sample | None) -> bool:
        """Whether a session is its own: by a record near its start or, if it is no file of records, by its place."""
        return bool(self.source and (self.source.recognises(first) if first else self.source.holds(location)))

    def open(self, location: Path, first: Sample | None, leaf: str | None = None) -> OpenSession:
        """`first` is what it was claimed by. `leaf` is the record at which the branch to read ends."""
        assert self.source
        if leaf is None:
            return self.source.open(location, toolbox_of(self.name), first)
        return self.source.open_branch(location, toolbox_of(self.name), first, leaf)

    def summary(self, location: Path) -> Conversation | None:
        """Enough of a session for a provisional row in a list; or None if it is as well to read it whole."""
        return self.source.summarise(location, toolbox_of(self.name)) if self.source else None

    def version(self, location: Path) -> tuple[int, ...]:
        """The `version` that the conversation would have if it were read now. It may raise OSError."""
        assert self.source
        return self.source.version(location)

    def redact(self, location: Path, first: Sample | None, out: Path) -> list[Path]:
        """Write a copy without content to `out`. Return it, and then any other files that the copy needs."""
        assert self.source
        return self.source.redact(location, out, toolbox_of(self.name), first)

    def configured_window(self, model: str | None, cwd: str) -> int | None:
        """The window that its configuration gives a model in a folder, if it takes that for certain."""
        return None

    def working_window(self, model: str | None, largest: int) -> int:
        """The window that it works in by default, if a hook is told that its model takes `largest`."""
        return largest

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
