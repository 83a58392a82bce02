"""How a new session resumes in OpenCode. We never write to its database: the client imports our file."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from platformdirs import user_data_path

from ctxladder_core.agents.kit.config import SMALL_WINDOW, unknown_model
from ctxladder_core.agents.opencode import database, home, writer
from ctxladder_core.agents.opencode.config import Config, Limits
from ctxladder_core.agents.opencode.permissions import (
    BUILT_IN_AGENTS,
    PLAN_AGENT,
    Mode,
    default_agent,
    held_to,
    level_of,
)
from ctxladder_core.agents.opencode.records import Version
from ctxladder_core.agents.opencode.restrictions import restricted
from ctxladder_core.agents.opencode.tools import OpenCodeTools
from ctxladder_core.agents.sink import Command, History, NewSession, Resume, ResumeRequest, Sink
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import reporting_reads
from ctxladder_core.conversation.model import Finding
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.tokens.catalogue import UNKNOWN, look_up

PROGRAM = "opencode"


def installed_version() -> tuple[Version, tuple[Finding, ...]]:
    """That of the database, or 2.x with none."""
    path = home.database()
    try:
        with reporting_reads(path):
            return (path.is_file() and database.version_of(path)) or Version.V2, ()
    except InputError as error:
        message = f"Written for OpenCode 2.x; --to opencode1 writes for 1.x. {error.message}"
        return Version.V2, (Finding("VERSION_ASSUMED", None, message),)


class OpenCodeSink(Sink):
    is_imported = True

    def __init__(self, version: Version | None = None) -> None:
        self._forced = version

    def version(self) -> tuple[Version, tuple[Finding, ...]]:
        return (self._forced, ()) if self._forced else installed_version()

    def resume(self, request: ResumeRequest) -> Resume:
        version, version_findings = self.version()
        config, source = Config(request.cwd), request.source
        # A session that was brought from elsewhere may name a model or an agent that is not set up here.
        ran_here = bool(request.own) and (not request.at_home or Path(source.path).parent == home.database())
        mode = restricted(_mode(request, config, ran_here), request, config, version)
        model = _model(request, config, mode.agent, ran_here)
        limits, window_findings = _limits(request, config, model)
        variant = request.native.get("variant") if model == request.own_model else None
        moved = _provider_changed(request.own_model, model) if not request.model else ()
        return Resume(
            model,
            limits.context,
            {"version": version, **mode.as_settings(), **({"variant": variant} if variant else {})},
            version_findings + window_findings + moved,
            tools=OpenCodeTools(version),
            compacts_at=_compacts_at(version, limits),
            permissions=level_of(mode, config),
            in_words="as its configuration says" if request.permissions is Permissions.UNRESTRICTED else "",
            needs_model=bool(moved),
        )

    def new_id(self, now: datetime) -> str:
        return writer.session_id(now)

    def destination(self, session: NewSession) -> Path:
        return user_data_path("ctxladder", appauthor=False) / "opencode" / f"{session.id}.json"

    def encode(self, session: NewSession, history: History) -> Iterator[bytes]:
        return writer.document(_version(session), session, history)

    def resume_commands(self, session: NewSession, path: Path) -> list[Command]:
        resume = [PROGRAM, "--session", session.id]
        if _version(session) is Version.V2:
            return [[PROGRAM, "session", "import", str(path)], resume]
        model = [f"--model={session.target.model}"] if session.target.model else []
        agent = f"--agent={Mode.from_settings(session.target.settings).agent}"
        return [[PROGRAM, "import", str(path)], [*resume, *model, agent]]

    def delete_commands(self, session_id: str) -> list[Command]:
        return [[PROGRAM, "session", "delete", session_id]]


def _version(session: NewSession) -> Version:
    return Version(session.target.settings["version"])


def _mode(request: ResumeRequest, config: Config, ran_here: bool) -> Mode:
    """The source's own agent and rules where they can stay, narrowed wherever they would now allow more."""
    level, own = request.permissions, Mode.from_settings(request.native)
    is_usable = own.agent in BUILT_IN_AGENTS or (own.agent and ran_here and not request.source.subagent)
    is_usable = is_usable and (own.agent != PLAN_AGENT or level is Permissions.PLAN)
    mode = Mode(own.agent if is_usable else default_agent(config), own.rules)
    is_as_it_was = request.own and level_of(mode, config) is level and not request.restrictions
    return mode if is_as_it_was else held_to(level, mode, config)


def _model(request: ResumeRequest, config: Config, agent: str, ran_here: bool) -> str | None:
    own = request.own.model if request.own else None
    if request.model is None:
        return own if own and (ran_here or config.limits(own).context) else config.default_model(agent)
    provider, _, model_id = request.model.partition("/")
    if provider and model_id:
        return request.model
    providers = config.providers_of(request.model)
    if len(providers) != 1:
        raise InputError(
            "BAD_OPTION", f"{request.model}: OpenCode names a model as PROVIDER/MODEL; see `opencode models`"
        )
    return f"{providers[0]}/{request.model}"


def _limits(request: ResumeRequest, config: Config, model: str | None) -> tuple[Limits, tuple[Finding, ...]]:
    limits, known = config.limits(model), look_up(model)
    is_same = request.at_home and model == request.source.model
    if is_same and request.window and not request.window_is_assumed:
        return Limits(request.window, limits.input, limits.output), ()
    if limits.context:
        return limits, ()
    # The source's own requests may have shown that the model takes more.
    peak = max((reading.input for reading in request.source.readings), default=0) if is_same else 0
    if known is UNKNOWN and peak <= SMALL_WINDOW:
        return Limits(SMALL_WINDOW), (unknown_model(model),)
    return Limits(peak if known is UNKNOWN else known.window_after(peak)), ()


def _compacts_at(version: Version, limits: Limits) -> int | None:
    """The size at which the client compacts by itself; or None if the limits leave no size at which it does not."""
    if version is Version.V2:
        window = min(limits.input or limits.context, limits.context)
        return window - max(window * 15 // 100, 16_000 if window >= 32_000 else 0)
    reply = min(limits.output or 32_000, 32_000)
    size = limits.input - min(reply, 20_000) if limits.input else limits.context - reply
    return size if size > 0 else None


def _provider_changed(own: str | None, model: str | None) -> tuple[Finding, ...]:
    before, after = ((name or "").partition("/")[0] for name in (own, model))
    message = f"The session's model, {own}, is not configured, so resuming sends the conversation to {after}."
    return (Finding("PROVIDER_CHANGED", None, message),) if before and after and before != after else ()
