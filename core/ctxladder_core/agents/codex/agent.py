"""Codex: where its threads are, and with which provider, model and permissions a new one resumes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents.agent import Agent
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
from ctxladder_core.agents.codex.tools import COMMON_MODEL, CodexTools, largest_context, result_bytes
from ctxladder_core.agents.codex.writer import CodexSetup, add_name, copy_goal, erase_goal, erase_names, records
from ctxladder_core.agents.kit.config import as_name
from ctxladder_core.agents.kit.writer import Command, History, NewSession, Resume, ResumeRequest, json_lines
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.model import Conversation, Finding, Findings
from ctxladder_core.conversation.permissions import Permissions, Restriction, narrowest
from ctxladder_core.records.files import Sample
from ctxladder_core.records.json_lines import Ancestor
from ctxladder_core.tokens.catalogue import GPT_WINDOW, Maker, Model, look_up, maker_of

_EDITS = Permissions.ACCEPT_EDITS
_USABLE_PERCENT, _COMPACTION_PERCENT = 95, 90


class Codex(Agent[CodexSetup]):
    name, title, program = "codex", "Codex", "codex"
    reader, tools, maker, overhead = CodexReader, CodexTools(), Maker.OPENAI, 11_000
    has_error_flags = False
    plugin_verbs = "add", "remove"
    first_use = 'At its next start, Codex says "Hooks need review". They run once you trust them.'

    def folders(self) -> list[Path]:
        return [self.own_folder() / LIVE]

    def files(self, archived: bool) -> dict[str, Path]:
        return threads(self.machine, ARCHIVED if archived else LIVE)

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
        setup = CodexSetup(
            config.provider, config.profile, effort, sandbox, approvals, overrides, kept.get("multi_agent_version"),
            kept.get("compaction_id"),
        )  # fmt: skip
        window, granted = _window(request, config, model), _granted(request, sandbox or config.sandbox)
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

    def commands(self, session: NewSession[CodexSetup], path: Path) -> list[Command]:
        options = {"profile": session.setup.profile, "model": session.target.model}
        resume = ["codex", "resume", session.id, *(f"--{name}={value}" for name, value in options.items() if value)]
        # Unlike `--sandbox`, these also work after `codex exec resume`, which ignores what the rollout says.
        for key, value in session.setup.overrides.items():
            resume += ["-c", f"{key}={value}"]
        return [*super().commands(session, path), resume]

    def model(self, name: str | None) -> Model:
        model = super().model(name)
        return replace(model, meter=replace(model.meter, result_bytes=result_bytes(name)))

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


def _window(request: ResumeRequest, config: Config, model: str | None) -> int:
    if config.context:
        return max(min(config.context, largest_context(model)) * _USABLE_PERCENT // 100, 1)
    # Versions differ in which models have a larger window, so only the source can vouch for one.
    return min(request.stated_window or GPT_WINDOW, look_up(model, Maker.OPENAI).window)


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
