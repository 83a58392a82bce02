"""All that ctxladder knows of one program. `CONTRIBUTING.md` says how to add one.

The defaults fit an agent that keeps each session in a file of its own. No agent changes a session that it reads.
"""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.agents.kit.reader import Reader
from ctxladder_core.agents.kit.tools import Tools, toolbox_of
from ctxladder_core.agents.kit.writer import Command, History, NewSession, Resume, ResumeRequest, Setup, Start
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.shells import copying
from ctxladder_core.conversation.model import Conversation, Findings
from ctxladder_core.conversation.permissions import Permissions, Restriction
from ctxladder_core.records.decoding import JsonObject
from ctxladder_core.records.files import Sample, file_version
from ctxladder_core.records.json_lines import Ancestor, Glance, JsonLinesSession, glance_at, head_and_tail
from ctxladder_core.records.session import DocumentSession, OpenSession
from ctxladder_core.tokens.catalogue import Maker, Model, ModelWindow, look_up, window_of

if TYPE_CHECKING:
    from ctxladder_core.agents.kit.bookkeeper import Bookkeeper
    from ctxladder_core.agents.kit.compactor import Compactor

PLUGIN = "ctxladder"
"""The name of our plugin, and of the marketplace that holds nothing else."""


class Listing(Struct, frozen=True):
    """A session, before it is read. It differs whenever the session does."""

    id: str
    agent: str
    location: Path
    modified_ns: int
    size: int
    """Roughly, in bytes."""
    title: str = ""
    """If the agent keeps one outside the session."""
    changed_ns: int = 0
    """When its file last changed in any way, even in its mode."""
    cwd: str = ""
    """If that is known only from outside the session."""
    account: str = ""
    """`AGENT:NAME`, unless it is the agent's usual one."""

    @property
    def runs_in(self) -> str:
        return self.account or self.agent


class Presence(Enum):
    """What a client's own marker says of a session."""

    CLOSED = auto()
    OPEN = auto()
    """The marker does not say whether a turn is running."""
    SHARED = auto()
    """The same, but a server holds it, which a new client joins."""
    IDLE = auto()
    BUSY = auto()


class CompactionPlugin(Struct, frozen=True):
    """The files that put our compaction into an agent, which loads them unasked."""

    tested_with: str
    """The client's version. An older one does not get the plugin."""
    location: Path
    """The file or the folder that is ours."""
    script: Path
    """Where `plugin.js` of the agent's folder goes."""
    others: Mapping[Path, JsonObject] = {}

    def works_with(self, version: str) -> bool:
        """`version` is what the client says of itself."""
        found, oldest = (re.search(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", each) for each in (version, self.tested_with))
        return bool(found and oldest and [*map(int, found.groups())] >= [*map(int, oldest.groups())])


class Agent(Generic[Setup]):
    """One program, on one machine. It implements the parts that its line in the registry promises."""

    name: ClassVar[str]
    """As in `--to`, and in the `provider` of a report."""
    title: ClassVar[str]
    """Its name for people."""
    program: ClassVar[str | None] = None
    """Its command, by which we tell that it is installed."""
    variant_of: ClassVar[str | None] = None
    """The agent whose sessions it writes, if it only forces one of that agent's formats. It is never offered."""
    tools: ClassVar[Tools] = Tools()
    maker: ClassVar[Maker | None] = None
    """The maker of its models, if it is built for one."""
    overhead: ClassVar[int] = 0
    """The tokens of its system prompt and tools."""
    names_providers: ClassVar[bool] = False
    """Its models are named `provider/model`."""
    usual_permissions: ClassVar[Permissions] = Permissions.ASK
    """Those of a session that states none, while it stays in this agent. In any other, it asks."""
    reader: ClassVar[type[Reader[Any]]]
    has_error_flags: ClassVar[bool] = True
    is_imported: ClassVar[bool] = False
    """It copies a new session into a store of its own, so our file does not show whether the session lives."""
    account_variable: ClassVar[str | None] = None
    """It names the folder of an account, if the agent can have several."""
    continues_at_the_reset: ClassVar[bool] = False
    """Left open on a limit, it goes on by itself."""
    lapses_after: ClassVar[timedelta | None] = None
    """Installed is not usable, for want of a plan: it is suggested as a way out only if it has answered this lately."""
    plugin_verbs: ClassVar[tuple[str, str] | None] = None
    """Those with which its `plugin` command installs and removes our hooks, if it takes them."""
    first_use: ClassVar[str] = ""
    """What the person has to do in it before the hooks run."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def folders(self) -> list[Path]:
        """Where it keeps sessions."""
        return []

    def files(self, archived: bool) -> Iterable[tuple[str, Path]]:
        """The id and the file of each session."""
        return ()

    def titles(self) -> Mapping[str, str]:
        """Those that it keeps outside its sessions, by id."""
        return {}

    def listings(self, archived: bool = False) -> Iterable[Listing]:
        """Its sessions; or those that were put away, which no list shows but their ids still find."""
        titles = self.titles()
        for session_id, path in self.files(archived):
            try:
                status = path.stat()
                modified, size, changed = status.st_mtime_ns, status.st_size, status.st_ctime_ns
            except OSError:  # Reading it will say why.
                modified = size = changed = 0
            yield Listing(session_id, self.name, path, modified, size, titles.get(session_id, ""), changed)

    def ancestors(self, location: Path, findings: Findings) -> list[Ancestor]:
        """The files to read before a session's own, oldest first."""
        return []

    def origin(self, location: Path) -> Path | None:
        """The oldest of those. To read a session that has one is to read them all."""
        return None

    def other_files(self, location: Path) -> list[Path] | None:
        """Those on which a session's history, title or folder depends, even if absent. None if they cannot be named."""
        return list(filter(None, [self.origin(location)]))

    def claims(self, location: Path, first: Sample | None) -> bool:
        """Whether a session is its own: by a record near its start or, if it is no file of records, by its place."""
        return False

    def glance(self, location: Path) -> Glance:
        """What rules a session out of a search, at a small part of the cost of its summary."""
        glance = glance_at(location, self.reader)
        return replace(glance, may_be_export=True) if self.origin(location) else glance

    def summary(self, location: Path) -> Conversation | None:
        """Enough of a session for a provisional row in a list; or None if it is as well to read it whole."""
        return head_and_tail(location, partial(self.reader, location, self.machine), self.origin(location))

    def open(self, location: Path, first: Sample | None, leaf: str | None = None) -> OpenSession:
        """`first` is what it was claimed by. `leaf` is the record at which the branch to read ends."""
        if not self.reader.has_branches:
            refuse_leaf(leaf)
        new_reader = partial(self.reader, location, self.machine, leaf)
        if first and first.is_document:
            return DocumentSession(location, new_reader)
        return JsonLinesSession(location, new_reader, self.ancestors)

    def version(self, location: Path) -> tuple[int, ...]:
        """The `version` that the conversation would have if it were read now. It may raise OSError."""
        return file_version(location.stat())

    def redact(self, location: Path, first: Sample | None, out: Path) -> list[Path]:
        """Write a copy with only what its folder's `redaction` allows. Return it, and any other files that it needs."""
        from ctxladder_core.agents.kit.redaction import Redactor, redact_files  # No other command needs these.

        allowed = import_module("..redaction", type(self).__module__).allow_list(location)
        ancestors, is_document = self.ancestors(location, Findings()), bool(first and first.is_document)
        return redact_files(location, ancestors, out, Redactor(allowed, toolbox_of(self.name).names), is_document)

    def plan_resume(self, request: ResumeRequest) -> Resume[Setup]:
        """Decide how a new session resumes. This may read its configuration, and writes nothing."""
        raise NotImplementedError

    def new_id(self, now: datetime) -> str:
        return str(uuid.uuid4())

    def destination(self, session: NewSession[Setup]) -> Path:
        """Where a new session is written unless the operator says otherwise."""
        raise NotImplementedError

    def encode(self, session: NewSession[Setup], history: History) -> Iterator[bytes]:
        """The content of the new file, in pieces."""
        raise NotImplementedError

    def write_companions(self, session: NewSession[Setup]) -> None:
        """Write what has to be in place before a new session gets its name, wherever that goes."""

    def announce(self, session: NewSession[Setup]) -> None:
        """Tell it about a session that is now at its destination, if the file alone is not enough."""

    def retract(self, session_id: str) -> None:
        """Take back what those two did, once the session is deleted or has failed."""

    def commands(self, session: NewSession[Setup], path: Path) -> list[Command]:
        """What to run, in order, to resume the session at `path`. The last starts the agent."""
        destination = self.destination(session)
        placing = copying(str(path), str(destination.parent), str(destination))
        return [*(placing if path != destination else ()), self.start_command(session)]

    def start_command(self, session: NewSession[Setup]) -> Command:
        """Resumes a session that is where the agent looks for it."""
        raise NotImplementedError

    def launch_words(self, session: NewSession[Setup], start: Start) -> list[str]:
        """What follows that command. It leaves out a prompt that cannot be sent safely."""
        return ["--", start.prompt] if start.prompt else []

    def login_check(self, cwd: Path) -> Command | None:
        """A command that exits with 1 if the person is not signed in, where that tells anything."""
        return None

    def presence(self, session_id: str) -> Presence | None:
        """None if the client leaves no sign."""
        return None

    def delete_commands(self, session_id: str) -> list[Command]:
        """What the person has to run to remove a session that it has imported."""
        return []

    def model(self, name: str | None) -> Model:
        """A model, as this agent runs it."""
        model = look_up(name, self.maker)
        return replace(model, meter=replace(model.meter, overhead=self.overhead))

    def recipient(self, model: str | None, native: Mapping[str, str]) -> str:
        """Who is sent a session with this model and these settings: the agent, and its provider if it has several."""
        name = self.variant_of or self.name
        return f"{name}/{(model or '').partition('/')[0]}" if self.names_providers else name

    def window(self, model: str | None, cwd: str) -> ModelWindow:
        """The window that it gives a model in a folder. Both a source's and a target's come from here."""
        return window_of(model)

    def working_window(self, model: str | None, cwd: str, largest: int) -> int:
        """The window that it works in by default, if a hook is told that its model takes `largest`."""
        return largest

    def rule_files(self, cwd: Path) -> list[Path]:
        """The existing files of standing instructions that it loads by itself when it works in `cwd`."""
        return []

    def own_folder(self) -> Path:
        """Where it keeps the person's settings."""
        return self.machine.home

    def personal_rule_files(self, cwd: Path) -> list[Path]:
        """Those of its rule files that are the person's own, even if they lie in the project."""
        return [path for path in self.rule_files(cwd) if path.is_relative_to(self.own_folder())]

    def role_files(self, native: Mapping[str, str], cwd: Path) -> list[Path]:
        """The files of instructions that only a session with these settings loads."""
        return []

    def permissions_of(self, session: Conversation, granted: Permissions | None) -> Permissions | None:
        """A session's mode, given the one that an export started it in."""
        return session.permissions

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        """What its configuration, and a session's own settings, keep it from doing unasked in `cwd`."""
        return ()

    def settings_file(self) -> Path | None:
        """The JSON file that takes what a plugin cannot set."""
        return None

    def compaction_plugin(self) -> CompactionPlugin | None:
        """If it lets a plugin answer its compaction. Its folder then has a module `compactor`."""
        return None

    @property
    def compactor(self) -> "type[Compactor]":
        found: type[Compactor] = import_module("..compactor", type(self).__module__).Running
        return found

    def bookkeeper(self) -> "Bookkeeper":
        """By default, that of the module `bookkeeper` in its folder."""
        found: Bookkeeper = import_module("..bookkeeper", type(self).__module__).Books(self)
        return found

    def without_plugin(self, settings: JsonObject) -> JsonObject:
        """A copy without the entries that the agent's plugin commands are meant to change."""
        return settings

    def with_ours(self, settings: JsonObject, program: str) -> JsonObject:
        """A copy with our status line and allow rules, once. Raises ValueError for settings of an unknown shape."""
        return settings

    def without_ours(self, settings: JsonObject, original: JsonObject | None) -> JsonObject:
        """A copy without what we added to `original`, if that is known, and with all other changes."""
        return settings


def refuse_leaf(leaf: str | None) -> None:
    if leaf is not None:
        raise InputError("BAD_OPTION", "a leaf cannot be chosen, since this agent's sessions have no branches")
