"""A thread's settings: as `config.toml`, a profile and a trusted project give them, and as its records state them."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from ctxladder_core.agents.codex import sandbox
from ctxladder_core.agents.codex.records import Payload
from ctxladder_core.agents.codex.sandbox import Sandbox
from ctxladder_core.agents.kit.config import Settings, as_name, existing, read_toml
from ctxladder_core.base.files import repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.permissions import Permissions

APPROVAL_POLICIES = ("untrusted", "on-failure", "on-request", "never")
REVIEWERS = ("user", "auto_review", "guardian_subagent")
DEFAULT_PROVIDER = "openai"
_LOCAL_PROVIDERS = ("ollama", "lmstudio")
"""They are built in, and need no login."""
_PROFILE = ".config.toml"
_RULE_NAMES = ("AGENTS.override.md", "AGENTS.md")
_RULE_BYTES = 32 * 1024


class Config(Struct, frozen=True):
    profile: str | None
    provider: str
    providers: frozenset[str]
    """Those that can be selected."""
    model: str | None
    context: int | None
    compacts_at: int | None
    rule_names: tuple[str, ...]
    rule_bytes: int
    sandbox: Sandbox
    """The one that a new thread gets."""
    workspace: Sandbox
    """What `workspace-write` means here."""
    permission_profile: str
    """The name of the person's own profile, if `sandbox` is one."""
    command_rules: tuple[Path, ...]
    mcp_servers: Mapping[str, list[str]]
    """The tools that each has disabled."""
    faults: Mapping[Path, str]
    """What is wrong with each file that could not be read."""


def home(machine: Machine) -> Path:
    return machine.folder("CODEX_HOME", ".codex")


def config_for(machine: Machine, cwd: Path, profile: str | None = None) -> Config:
    faults: dict[Path, str] = {}
    read = partial(read_toml, faults=faults)
    base = Settings((read(home(machine) / "config.toml"),))
    inline = base.value("profiles", base.text("profile"))  # As older versions have them.
    own = Settings((*base.layers, inline, read(home(machine) / f"{profile}{_PROFILE}") if profile else {}))
    folders = _project_folders(cwd)
    trust = (own.text("projects", name, "trust_level") for each in folders[::-1] for name in _spellings(each))
    is_trusted = next(filter(None, trust), "") == "trusted"
    project = [folder / ".codex" for folder in folders if is_trusted and folder / ".codex" != home(machine)]
    settings = Settings((*own.layers, *(read(folder / "config.toml") for folder in project)))
    defined = [name for name, _ in base.items("model_providers")]
    workspace = sandbox.of_workspace(machine, Settings(tuple(settings.values("sandbox_workspace_write"))), cwd)
    mode = settings.text("sandbox_mode") or ("workspace-write" if is_trusted else "read-only")
    by_mode = workspace if mode == "workspace-write" else sandbox.MODES.get(mode, sandbox.READ_ONLY)
    permissions = settings.text("default_permissions")
    logged_in = [DEFAULT_PROVIDER] if existing([home(machine) / "auth.json"]) else []
    rule_bytes = settings.value("project_doc_max_bytes")
    return Config(
        profile,
        provider=as_name(own.text("model_provider")) or DEFAULT_PROVIDER,
        providers=frozenset({*defined, *logged_in, *_LOCAL_PROVIDERS}),
        model=as_name(settings.text("model")),
        context=settings.count("model_context_window"),
        compacts_at=settings.count("model_auto_compact_token_limit"),
        rule_names=(*_RULE_NAMES, *settings.texts("project_doc_fallback_filenames")),
        rule_bytes=rule_bytes if isinstance(rule_bytes, int) else _RULE_BYTES,
        sandbox=sandbox.of_profile(machine, permissions, settings, cwd) if permissions else by_mode,
        workspace=workspace,
        permission_profile="" if permissions in sandbox.BUILT_IN_PROFILES else permissions,
        command_rules=tuple(
            path for folder in (home(machine), *project) for path in sorted(folder.glob("rules/*.rules"))
        ),
        mcp_servers={
            name: settings.texts("mcp_servers", name, "disabled_tools") for name, _ in settings.items("mcp_servers")
        },
        faults=faults,
    )


def profiles(machine: Machine) -> list[str]:
    names = (as_name(path.name.removesuffix(_PROFILE)) for path in home(machine).glob(f"*{_PROFILE}"))
    return sorted(filter(None, names))


def rule_files(machine: Machine, cwd: Path) -> list[Path]:
    """One file of each folder, from the project's root down, until there is no room for more."""
    config = config_for(machine, cwd)
    found, room = existing(home(machine) / name for name in _RULE_NAMES)[:1], config.rule_bytes
    for folder in _project_folders(cwd):
        for path in existing(folder / name for name in config.rule_names)[:1] if room > 0 else ():
            found.append(path)
            room -= path.stat().st_size
    return found


def _project_folders(cwd: Path) -> list[Path]:
    root = repository_of(cwd) or cwd
    return [folder for folder in (*reversed(cwd.parents), cwd) if folder.is_relative_to(root)]


def _spellings(folder: Path) -> tuple[str, str]:
    return str(folder), os.path.realpath(folder)


class ThreadSettings:
    """Where a thread works, with which model, and what it may do. Each turn may state any of these anew."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self.cwd = machine, ""
        self.model: str | None = None
        self._words: dict[str, str] = {}
        self._sandboxed: Payload | None = None
        """The latest record that states a sandbox."""
        self._is_planning = self._asks = False

    def read(self, stated: Payload) -> None:
        """Take what a header, a `turn_context` or a `thread_settings_applied` states, and keep the rest."""
        self.cwd = stated.cwd or self.cwd
        if stated.model and not stated.ctxladder_any_model:
            self.model = stated.model
            self._words["effort"] = _name(stated.effort or stated.reasoning_effort)
        self._asks |= stated.ctxladder_asks
        if stated.collaboration_mode:
            self._is_planning = _name(stated.collaboration_mode, "mode") == "plan"
        if stated.permission_profile or stated.sandbox_policy:
            self._sandboxed = stated
        words = {
            "model_provider": stated.model_provider or stated.model_provider_id,
            "multi_agent_version": stated.multi_agent_version,
            "approval_policy": _name(stated.approval_policy),
            "approvals_reviewer": _name(stated.approvals_reviewer),
        }
        self._words |= {key: value for key, value in words.items() if value}

    @property
    def native(self) -> dict[str, str]:
        stated = self._sandbox()
        return {key: word for key, word in self._words.items() if word} | (
            {"sandbox": stated.encode()} if stated else {}
        )

    @property
    def permissions(self) -> Permissions | None:
        """What we do not know counts as the narrower choice."""
        stated, approval = self._sandbox(), self._words.get("approval_policy")
        if self._is_planning:
            return Permissions.PLAN
        if stated is None:
            return Permissions.ASK if self._sandboxed or approval else None
        level = stated.permissions(Path(self.cwd))
        if level is Permissions.READ_ONLY:
            return Permissions.ASK if self._asks else level
        if approval == "untrusted":
            return Permissions.ASK
        return Permissions.UNRESTRICTED if (stated, approval) == (sandbox.FULL_ACCESS, "never") else level

    def _sandbox(self) -> sandbox.Sandbox | None:
        """A profile says more than the policy beside it, which calls any writing `workspace-write`."""
        if self._sandboxed is None:
            return None
        profile, policy = self._sandboxed.permission_profile, self._sandboxed.sandbox_policy
        if profile:
            return sandbox.of_record(self._machine, Settings((profile,)), Path(self.cwd))
        if (mode := _name(policy, "type", "mode")) == "workspace-write":
            return sandbox.of_workspace(self._machine, Settings((policy,)), Path(self.cwd))
        return sandbox.MODES.get(mode)


def _name(setting: Any, *keys: str) -> str:
    """A setting is a word, or an object that has the word under one of `keys`, or as its only key."""
    if isinstance(setting, dict):
        setting = next((setting[key] for key in keys if key in setting), next(iter(setting), None))
    return setting if isinstance(setting, str) else ""
