"""A thread's settings and its sandbox: as `config.toml`, a profile and a project give them, and as its records do."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Self

import msgspec
from msgspec import Struct

from ctxladder_core.agents.codex.records import Payload
from ctxladder_core.agents.kit.config import Settings, as_name, existing, read_toml
from ctxladder_core.agents.kit.permissions import PROJECT, absolute, in_project, is_glob
from ctxladder_core.base.files import repository_of
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.paths import is_absolute
from ctxladder_core.conversation.permissions import Permissions, Reach, Restriction

ACCESS = DENY, READ, WRITE = "deny", "read", "write"
"""From the narrowest to the widest."""
_ROOT, _TEMPORARY = ":root", (":slash_tmp", ":tmpdir")
_SPECIAL = (_ROOT, ":minimal", *_TEMPORARY)
_PROJECT_ROOTS = (":workspace_roots", ":project_roots")
_ALWAYS_PROTECTED = (".git", ".agents", ".codex")
"""The client keeps these read-only in every folder that may be written."""

APPROVAL_POLICIES = ("untrusted", "on-failure", "on-request", "never")
REVIEWERS = ("user", "auto_review", "guardian_subagent")
DEFAULT_PROVIDER = "openai"
_LOCAL_PROVIDERS = ("ollama", "lmstudio")
"""They are built in, and need no login."""
_PROFILE = ".config.toml"
_RULE_NAMES = ("AGENTS.override.md", "AGENTS.md")
_RULE_BYTES = 32 * 1024


class Sandbox(msgspec.Struct, frozen=True):
    paths: Mapping[str, str]
    """The access to each special place, and to each path as a restriction has it. The longest path that fits wins."""
    network: bool = False

    def access(self, path: str, cwd: Path) -> str:
        if path in self.paths or path in _SPECIAL:
            return self.paths.get(path) or self.paths.get(_ROOT, DENY)
        stated = {absolute(each, cwd): access for each, access in self.paths.items() if each not in _SPECIAL}
        place = PurePosixPath(absolute(path, cwd))
        return next(
            (stated[each] for each in map(str, (place, *place.parents)) if each in stated), self.access(_ROOT, cwd)
        )

    def within(self, other: "Sandbox", cwd: Path) -> "Sandbox":
        """What both allow."""
        both = {
            path: min(self.access(path, cwd), other.access(path, cwd), key=ACCESS.index)
            for path in (*self.paths, *other.paths)
        }
        return Sandbox(both, self.network and other.network)

    def is_like(self, other: "Sandbox", cwd: Path) -> bool:
        same = (self.access(path, cwd) == other.access(path, cwd) for path in (*self.paths, *other.paths))
        return self.network == other.network and all(same)

    @property
    def is_off(self) -> bool:
        return self.paths.get(_ROOT) == WRITE

    def permissions(self, cwd: Path) -> Permissions:
        """One that may write only in some folders counts as asking, which every other agent can hold it to."""
        if self.access(PROJECT, cwd) == WRITE:
            return Permissions.ACCEPT_EDITS
        return Permissions.ASK if WRITE in self.paths.values() else Permissions.READ_ONLY

    def restrictions(self, cwd: Path) -> Iterator[Restriction]:
        """What holds for every file outside the project is left out: the other agents ask before they go there."""
        project = self.access(PROJECT, cwd)
        if project == DENY:
            yield Restriction(Reach.READ, PROJECT, asks=True)
        for path, access in self.paths.items():
            if path in _SPECIAL or cwd.is_relative_to(absolute(path, cwd)):
                continue
            if access == DENY:
                yield Restriction(Reach.READ, path)
            elif access == READ and project == WRITE and not is_absolute(path):
                yield Restriction(Reach.EDIT, path, asks=True)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def decode(cls, text: str | None) -> Self | None:
        with suppress(ValueError):
            sandbox = msgspec.json.decode(text or "", type=cls)
            return sandbox if {*sandbox.paths.values()} <= {*ACCESS} else None
        return None

    def as_toml(self) -> str:
        """As an inline profile."""
        stated = dict(self._stated())
        inside = {path: stated.pop(path) for path in list(stated) if path not in _SPECIAL and not is_absolute(path)}
        files = stated | ({_PROJECT_ROOTS[0]: inside} if inside else {})
        return _inline({"filesystem": files, "network": {"enabled": self.network}})

    def as_record(self, cwd: Path) -> dict[str, Any]:
        """As a rollout's `permission_profile`."""
        entries = [{"path": _recorded_path(path, cwd), "access": access} for path, access in self._stated()]
        files = {"type": "restricted", "entries": entries}
        return {"type": "managed", "file_system": files, "network": "enabled" if self.network else "restricted"}

    def _stated(self) -> Iterator[tuple[str, str]]:
        """What is not listed is denied already. Unlike a path, a glob does not cover what lies below it."""
        for path, access in self.paths.items():
            if path not in _SPECIAL or access != DENY:
                yield path, access
            if is_glob(path):
                yield f"{path}/**", access


READ_ONLY = Sandbox({_ROOT: READ})
WORKSPACE = Sandbox({_ROOT: READ, PROJECT: WRITE, **dict.fromkeys(_TEMPORARY, WRITE)})
FULL_ACCESS = Sandbox({_ROOT: WRITE}, network=True)
BUILT_IN_PROFILES = {":read-only": READ_ONLY, ":workspace": WORKSPACE, ":danger-full-access": FULL_ACCESS}
MODES = {
    "read-only": READ_ONLY,
    "workspace-write": WORKSPACE,
    "danger-full-access": FULL_ACCESS,
    "external-sandbox": WORKSPACE,
}


def of_workspace(machine: Machine, options: Settings, cwd: Path) -> Sandbox:
    """`workspace-write`, with the options that a rollout's policy and `sandbox_workspace_write` share."""
    roots = map(machine.expand, options.texts("writable_roots"))
    paths = dict(WORKSPACE.paths) | {in_project(root, cwd, cwd): WRITE for root in roots}
    for place, key in zip(_TEMPORARY, ("exclude_slash_tmp", "exclude_tmpdir_env_var"), strict=True):
        if options.value(key) is True:
            del paths[place]
    return Sandbox(paths, options.value("network_access") is True)


def of_record(machine: Machine, profile: Settings, cwd: Path) -> Sandbox:
    """A rollout's `permission_profile`."""
    if profile.text("type") in ("disabled", "external") or profile.text("file_system", "type") == "unrestricted":
        return FULL_ACCESS if profile.text("type") == "disabled" else WORKSPACE
    entries = profile.value("file_system", "entries")
    paths: dict[str, str] = {}
    for entry in (Settings((each,)) for each in (entries if isinstance(entries, list) else ())):
        special = entry.text("path", "value", "kind")
        path = f":{special}" if special else entry.text("path", "path") or entry.text("path", "pattern")
        paths |= _entry(machine, path, entry.text("path", "value", "subpath"), entry.text("access"), [cwd], cwd)
    own = {path: how for path, how in paths.items() if how != READ or Path(path).name not in _ALWAYS_PROTECTED}
    return Sandbox(own or READ_ONLY.paths, profile.text("network") == "enabled")


def of_profile(machine: Machine, name: str, settings: Settings, cwd: Path) -> Sandbox:
    """A profile of the configuration, with those that it extends."""
    chain: list[str] = []
    while name and name not in (*chain, *BUILT_IN_PROFILES):
        chain.insert(0, name)
        name = settings.text("permissions", name, "extends")
    base = BUILT_IN_PROFILES.get(name, Sandbox({}))
    profile = Settings(tuple(layer for each in chain for layer in settings.values("permissions", each)))
    named = (machine.expand(root) for root, is_on in profile.items("workspace_roots") if is_on)
    roots = [cwd, *(Path(absolute(root, cwd)) for root in named)]
    paths = dict(base.paths)
    for path, stated in profile.items("filesystem"):
        for subpath, access in stated.items() if isinstance(stated, dict) else [("", stated)]:
            paths |= _entry(machine, path, subpath, access, roots, cwd) if isinstance(access, str) else {}
    network = profile.value("network", "enabled")
    return Sandbox(paths or READ_ONLY.paths, base.network if network is None else network is True)


def _entry(machine: Machine, path: str, subpath: str, access: str, roots: list[Path], cwd: Path) -> dict[str, str]:
    access = access if access in ACCESS else DENY
    if path in _SPECIAL:
        return {path: access}
    named = [] if path[:1] in ("", ":") else [Path(absolute(machine.expand(path), cwd))]
    return {
        in_project(machine.expand(subpath), base, cwd): access for base in (roots if path in _PROJECT_ROOTS else named)
    }


def _recorded_path(path: str, cwd: Path) -> dict[str, Any]:
    if path in _SPECIAL:
        return {"type": "special", "value": {"kind": path[1:]}}
    whole = (cwd / path).as_posix()
    return {"type": "glob_pattern", "pattern": whole} if is_glob(path) else {"type": "path", "path": whole}


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{','.join(f'{_inline(key)}={_inline(each)}' for key, each in value.items())}}}"
    return json.dumps(value, ensure_ascii=False)


class Config(Struct, frozen=True):
    profile: str | None
    provider: str
    providers: frozenset[str]
    """Those that can be selected."""
    model: str | None
    context: int | None
    catalogue: Path
    """The file with the client's own descriptions of its models, which need not exist."""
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
    workspace = of_workspace(machine, Settings(tuple(settings.values("sandbox_workspace_write"))), cwd)
    mode = settings.text("sandbox_mode") or ("workspace-write" if is_trusted else "read-only")
    by_mode = workspace if mode == "workspace-write" else MODES.get(mode, READ_ONLY)
    permissions = settings.text("default_permissions")
    logged_in = [DEFAULT_PROVIDER] if existing([home(machine) / "auth.json"]) else []
    rule_bytes = settings.value("project_doc_max_bytes")
    return Config(
        profile,
        provider=as_name(own.text("model_provider")) or DEFAULT_PROVIDER,
        providers=frozenset({*defined, *logged_in, *_LOCAL_PROVIDERS}),
        model=as_name(settings.text("model")),
        context=settings.count("model_context_window"),
        catalogue=home(machine) / machine.expand(settings.text("model_catalog_json") or "models_cache.json"),
        compacts_at=settings.count("model_auto_compact_token_limit"),
        rule_names=(*_RULE_NAMES, *settings.texts("project_doc_fallback_filenames")),
        rule_bytes=rule_bytes if isinstance(rule_bytes, int) else _RULE_BYTES,
        sandbox=of_profile(machine, permissions, settings, cwd) if permissions else by_mode,
        workspace=workspace,
        permission_profile="" if permissions in BUILT_IN_PROFILES else permissions,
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
        return Permissions.UNRESTRICTED if (stated, approval) == (FULL_ACCESS, "never") else level

    def _sandbox(self) -> Sandbox | None:
        """A profile says more than the policy beside it, which calls any writing `workspace-write`."""
        if self._sandboxed is None:
            return None
        profile, policy = self._sandboxed.permission_profile, self._sandboxed.sandbox_policy
        if profile:
            return of_record(self._machine, Settings((profile,)), Path(self.cwd))
        if (mode := _name(policy, "type", "mode")) == "workspace-write":
            return of_workspace(self._machine, Settings((policy,)), Path(self.cwd))
        return MODES.get(mode)


def _name(setting: Any, *keys: str) -> str:
    """A setting is a word, or an object that has the word under one of `keys`, or as its only key."""
    if isinstance(setting, dict):
        setting = next((setting[key] for key in keys if key in setting), next(iter(setting), None))
    return setting if isinstance(setting, str) else ""
