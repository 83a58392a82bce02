"""Codex: where its threads are, and with which provider, model and permissions a new one resumes."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents.agent import Agent, Presence
from ctxladder_core.agents.codex import permissions
from ctxladder_core.agents.codex.branch import ARCHIVED, LIVE, forks_on, history_base, threads, titles
from ctxladder_core.agents.codex.config import (
    DEFAULT_PROVIDER,
    REVIEWERS,
    Config,
    Sandbox,
    config_for,
    home,
    profiles,
    rule_files,
)
from ctxladder_core.agents.codex.reader import CodexReader
from ctxladder_core.agents.codex.records import RECORD_TYPES
from ctxladder_core.agents.codex.tools import (
    COMMON_MODEL,
    CodexTools,
    is_listed,
    largest_context,
    multi_agent_version,
    result_bytes,
)
from ctxladder_core.agents.codex.writer import CodexSetup, add_name, copy_goal, erase_goal, erase_names, records
from ctxladder_core.agents.kit.config import Settings, as_name
from ctxladder_core.agents.kit.tools import objects_at
from ctxladder_core.agents.kit.writer import Command, History, NewSession, Resume, ResumeRequest, Start, json_lines
from ctxladder_core.base.files import is_locked
from ctxladder_core.base.machine import Machine, is_running
from ctxladder_core.conversation.model import Conversation, Finding, Findings
from ctxladder_core.conversation.permissions import Permissions, Restriction, narrowest
from ctxladder_core.records.files import Sample
from ctxladder_core.records.json_lines import Ancestor
from ctxladder_core.tokens.catalogue import GPT_WINDOW, Basis, Maker, Model, ModelWindow, maker_of, window_of

_EDITS = Permissions.ACCEPT_EDITS
_USABLE_PERCENT, _COMPACTION_PERCENT = 95, 90
_LARGER_WINDOWS = (475_000,)
_KEEP_PATH = Path(__file__).with_name("keep_path.sh")


class Codex(Agent[CodexSetup]):
    name, title, program = "codex", "Codex", "codex"
    reader, tools, maker, overhead = CodexReader, CodexTools(), Maker.OPENAI, 11_000
    has_error_flags = False
    account_variable = "CODEX_HOME"
    plugin_verbs = "add", "remove"
    first_use = 'At its next start, Codex says "Hooks need review". They run once you trust them.'

    def folders(self) -> list[Path]:
        return [self.own_folder() / LIVE]

    def files(self, archived: bool) -> Iterable[tuple[str, Path]]:
        return threads(self.machine, ARCHIVED if archived else LIVE).items()

    def titles(self) -> dict[str, str]:
        return titles(self.machine)

    def ancestors(self, location: Path, findings: Findings) -> list[Ancestor]:
        return forks_on(self.machine).ancestors(location, findings)

    def origin(self, location: Path) -> Path | None:
        return forks_on(self.machine).origin(location)

    def other_files(self, location: Path) -> list[Path] | None:
        """A parent that is missing may come back in any folder."""
        return None if history_base(self.origin(location) or location) else super().other_files(location)

    def claims(self, location: Path, first: Sample | None) -> bool:
        if not first or first.is_document:
            return False
        if "payload" in (record := first.record):
            return str(record.get("type")) in RECORD_TYPES
        return "record_type" in record or {"id", "timestamp", "instructions"} <= record.keys()

    def summary(self, location: Path) -> Conversation | None:
        """If its end reports only a separate quota, the main one may be anywhere."""
        summary = super().summary(location)
        return None if summary and summary.quota_windows and summary.quota_windows[0].name else summary

    def plan_resume(self, request: ResumeRequest) -> Resume[CodexSetup]:
        """The client locks a thread whose provider is not the current one, so the file and the command agree."""
        machine, cwd = self.machine, Path(request.cwd)
        current = config_for(machine, cwd)
        wanted = request.native.get("model_provider", current.provider)
        selected = _selecting(machine, wanted, current, request)
        config = selected or current
        model = _model(request, config, keeps_provider=selected is not None)
        sandbox = permissions.sandbox_for(request, config)
        effort = as_name(request.native.get("effort")) if model == request.own_model else None
        approvals = _approvals(request) if sandbox else {}
        # With a provider in the command, the client takes its own default in place of the model that our record names.
        names_provider = not config.profile and (config.provider != current.provider or bool(sandbox and not model))
        overrides = {
            **({"model_provider": json.dumps(config.provider)} if names_provider else {}),
            **({"model_reasoning_effort": effort} if effort else {}),
            **(permissions.selecting(sandbox, config, cwd) if sandbox else {}),
            **approvals,
            **permissions.switching_off(request, config),
        }
        kept = request.native if request.at_home else {}
        # A thread keeps the version that it began with, and one that states none is offered no present subagent tools.
        present = _described(config, model).text("multi_agent_version") or multi_agent_version(model)
        subagents = request.native.get("multi_agent_version") or (None if request.at_home else present)
        setup = CodexSetup(
            config.provider, config.profile, effort, sandbox, approvals, overrides, subagents, kept.get("compaction_id")
        )  # fmt: skip
        known, granted = _window(config, model), _granted(request, sandbox or config.sandbox)
        window = min(request.window(known), max((known.tokens, *known.larger)))
        findings = [_provider_changed(wanted, config)] if config.faults or not selected else []
        words = "as its configuration says"
        if sandbox:
            words = permissions.in_words(sandbox, approvals["approval_policy"] != "never", cwd)
            findings += (
                [_narrower(request, config)] if granted.is_narrower_than(narrowest(request.permissions, _EDITS)) else []
            )
        return Resume(
            model,
            window,
            setup,
            native={"model_provider": config.provider, "sandbox": sandbox.encode() if sandbox else ""},
            findings=tuple(findings),
            compacts_at=min(window * _COMPACTION_PERCENT // _USABLE_PERCENT, config.compacts_at or window),
            permissions=granted,
            in_words=f"plan mode; {words}" if granted is Permissions.PLAN else words,
            unheld=tuple(each for each in request.restrictions if not permissions.can_hold(each, cwd)),
            # From the public provider, the work only goes on to the one that the person has chosen since.
            needs_model=bool(config.faults or not selected)
            and request.native.get("model_provider") != DEFAULT_PROVIDER,
        )

    def destination(self, session: NewSession[CodexSetup]) -> Path:
        moment = session.created_at.astimezone()
        name = f"rollout-{moment:%Y-%m-%dT%H-%M-%S}-{session.id}.jsonl"
        return self.own_folder().joinpath(LIVE, f"{moment:%Y}", f"{moment:%m}", f"{moment:%d}", name)

    def encode(self, session: NewSession[CodexSetup], history: History) -> Iterator[bytes]:
        return json_lines(records(session, history))

    def announce(self, session: NewSession[CodexSetup]) -> None:
        add_name(self.machine, session)
        copy_goal(self.machine, session)

    def retract(self, session_id: str) -> None:
        erase_names(self.machine, session_id)
        erase_goal(self.machine, session_id)

    def start_command(self, session: NewSession[CodexSetup]) -> Command:
        """With any `-c`, the client uses no shared server, and is locked out of a thread that one holds."""
        if self.presence(session.id) is Presence.SHARED:
            return ["codex", "resume", session.id]  # The server still has its settings.
        options = {"profile": session.setup.profile, "model": session.target.model}
        resume = ["codex", "resume", session.id, *(f"--{name}={value}" for name, value in options.items() if value)]
        # Unlike `--sandbox`, these also work after `codex exec resume`, which ignores what the rollout says.
        for key, value in session.setup.overrides.items():
            resume += ["-c", f"{key}={value}"]
        return resume

    def launch_words(self, session: NewSession[CodexSetup], start: Start) -> list[str]:
        if self.presence(session.id) is Presence.SHARED:
            return super().launch_words(session, start)
        words = ["--no-daemon"] if start.is_watched and not (session.setup.overrides or start.own_folder) else []
        if start.own_folder and sys.platform != "win32":  # There, no profile resets the PATH.
            theirs = self.machine.environ.get("BASH_ENV")
            variables = {"BASH_ENV": _KEEP_PATH, "CTXLADDER_FOLDER": start.own_folder}
            variables |= {"CTXLADDER_BASH_ENV": Path(theirs)} if theirs and Path(theirs) != _KEEP_PATH else {}
            for name, path in variables.items():
                words += ["-c", f"shell_environment_policy.set.{name}={json.dumps(str(path), ensure_ascii=False)}"]
        return [*words, *super().launch_words(session, start)]

    def login_check(self, cwd: Path) -> Command | None:
        """It knows nothing of another provider's key, or of one in the environment."""
        has_key = (
            self.machine.environ.get("CODEX_API_KEY") or config_for(self.machine, cwd).provider != DEFAULT_PROVIDER
        )
        return None if has_key else ["codex", "login", "status"]

    def presence(self, session_id: str) -> Presence | None:
        """The file outlasts its lock. The shared server keeps the lock for a minute after the last client has left."""
        is_held = is_locked(self.own_folder() / "thread-writer-locks" / f"{Path(session_id).name}.lock")
        if not is_held:
            return None if is_held is None else Presence.CLOSED
        server = Settings.read(self.own_folder() / "app-server-daemon/daemon.pid")
        return Presence.SHARED if is_running(server.count("pid") or 0, "") else Presence.OPEN

    def model(self, name: str | None) -> Model:
        model = super().model(name)
        return replace(model, meter=replace(model.meter, result_bytes=result_bytes(name)))

    def window(self, model: str | None, cwd: str) -> ModelWindow:
        return _window(config_for(self.machine, Path(cwd)), model)

    def recipient(self, model: str | None, native: Mapping[str, str]) -> str:
        return f"{self.name}/{native.get('model_provider', DEFAULT_PROVIDER)}"

    def own_folder(self) -> Path:
        return home(self.machine)

    def rule_files(self, cwd: Path) -> list[Path]:
        return rule_files(self.machine, cwd)

    def permissions_of(self, session: Conversation, granted: Permissions | None) -> Permissions | None:
        """A read-only sandbox stands for asking first, if we made it so. A fork loses our record of that."""
        has_left_plan_mode = granted is Permissions.PLAN and session.native.get("approval_policy") == "on-request"
        asks = session.permissions is Permissions.READ_ONLY and (granted is Permissions.ASK or has_left_plan_mode)
        return Permissions.ASK if asks else session.permissions

    def restrictions(self, native: Mapping[str, str], cwd: Path) -> Iterable[Restriction]:
        return permissions.restrictions(self.machine, native, cwd)


def _selecting(machine: Machine, provider: str, current: Config, request: ResumeRequest) -> Config | None:
    """The configuration that has this provider, if there still is one."""
    if provider == current.provider:
        return current
    layered = (config_for(machine, Path(request.cwd), profile) for profile in profiles(machine))
    if candidates := [config for config in layered if config.provider == provider]:
        return max(candidates, key=lambda config: config.model == request.own_model)
    return replace(current, provider=provider) if provider in current.providers and as_name(provider) else None


def _provider_changed(wanted: str, config: Config) -> Finding:
    missing = f"The session's model provider, {as_name(wanted) or 'of an unusable name'}, is not configured"
    why = next(iter(config.faults.values()), missing)
    return Finding("PROVIDER_CHANGED", None, f"{why}, so resuming sends the conversation to {config.provider}.")


def _model(request: ResumeRequest, config: Config, keeps_provider: bool) -> str | None:
    own = request.own_model
    served_elsewhere = maker_of(own) is Maker.OPENAI and "-oss" not in (own or "")
    model = request.model or (own if keeps_provider or served_elsewhere else None) or config.model
    # Only a record selects plan mode, and only together with its model.
    return model or (COMMON_MODEL if request.permissions is Permissions.PLAN else None)


def _described(config: Config, model: str | None) -> Settings:
    """What the client's own catalogue says of a model."""
    models = objects_at(Settings.read(config.catalogue).value() or {}, "models")
    return Settings(tuple(each for each in models if each.get("slug") == model))


def _window(config: Config, model: str | None) -> ModelWindow:
    described = _described(config, model)
    largest = described.count("max_context_window") or largest_context(model)
    if context := min(config.context, largest) if config.context else described.count("context_window"):
        return ModelWindow(max(context * _USABLE_PERCENT // 100, 1), basis=Basis.SETTINGS)
    # Versions differ in which of its own models have a larger window, so only a session can vouch for one.
    if is_listed(model):
        return ModelWindow(GPT_WINDOW, _LARGER_WINDOWS)
    return replace(window_of(model).within(GPT_WINDOW), basis=window_of(model).basis)


def _approvals(request: ResumeRequest) -> dict[str, str]:
    """A reviewer other than the person approves for them, so only a thread that had one keeps it."""
    reviewer = request.native.get("approvals_reviewer", "")
    keeps_reviewer = reviewer in REVIEWERS and request.permissions is _EDITS and not request.restrictions
    return {
        "approval_policy": "never" if request.native.get("approval_policy") == "never" else "on-request",
        "approvals_reviewer": reviewer if keeps_reviewer else "user",
    }


def _granted(request: ResumeRequest, sandbox: Sandbox) -> Permissions:
    """A read-only sandbox from which the model may ask its way out is how Codex asks first."""
    level = sandbox.permissions(Path(request.cwd))
    return narrowest(request.permissions, Permissions.ASK if level is Permissions.READ_ONLY else level)


def _narrower(request: ResumeRequest, config: Config) -> Finding:
    why = permissions.why_narrower(request, config)
    return Finding(
        "PERMISSIONS_NARROWER", None, f"The session edited its project unasked. Codex will not, since {why}."
    )
