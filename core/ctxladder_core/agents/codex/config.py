"""What `config.toml`, a profile and a trusted project say about a thread in one folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ctxladder_core.agents.codex import sandbox
from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.codex.sandbox import Sandbox
from ctxladder_core.agents.kit.config import Settings, as_name, existing, read_toml
from ctxladder_core.base.files import repository_of

DEFAULT_PROVIDER = "openai"
_LOCAL_PROVIDERS = ("ollama", "lmstudio")
"""They are built in, and need no login."""
_PROFILE = ".config.toml"
_RULE_NAMES = ("AGENTS.override.md", "AGENTS.md")
_RULE_BYTES = 32 * 1024


@dataclass(frozen=True, slots=True)
class Config:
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


def config_for(cwd: Path, profile: str | None = None) -> Config:
    faults: dict[Path, str] = {}
    read = partial(read_toml, faults=faults)
    base = Settings((read(home() / "config.toml"),))
    inline = base.value("profiles", base.text("profile"))  # As older versions have them.
    own = Settings((*base.layers, inline, read(home() / f"{profile}{_PROFILE}") if profile else {}))
    folders = _project_folders(cwd)
    trust = (own.text("projects", name, "trust_level") for each in folders[::-1] for name in _spellings(each))
    is_trusted = next(filter(None, trust), "") == "trusted"
    project = [folder / ".codex" for folder in folders if is_trusted and folder / ".codex" != home()]
    settings = Settings((*own.layers, *(read(folder / "config.toml") for folder in project)))
    defined = [name for name, _ in base.items("model_providers")]
    workspace = sandbox.of_workspace(Settings(tuple(settings.values("sandbox_workspace_write"))), cwd)
    mode = settings.text("sandbox_mode") or ("workspace-write" if is_trusted else "read-only")
    by_mode = workspace if mode == "workspace-write" else sandbox.MODES.get(mode, sandbox.READ_ONLY)
    permissions = settings.text("default_permissions")
    logged_in = [DEFAULT_PROVIDER] if existing([home() / "auth.json"]) else []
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
        sandbox=sandbox.of_profile(permissions, settings, cwd) if permissions else by_mode,
        workspace=workspace,
        permission_profile="" if permissions in sandbox.BUILT_IN_PROFILES else permissions,
        command_rules=tuple(path for folder in (home(), *project) for path in sorted(folder.glob("rules/*.rules"))),
        mcp_servers={
            name: settings.texts("mcp_servers", name, "disabled_tools") for name, _ in settings.items("mcp_servers")
        },
        faults=faults,
    )


def profiles() -> list[str]:
    names = (as_name(path.name.removesuffix(_PROFILE)) for path in home().glob(f"*{_PROFILE}"))
    return sorted(filter(None, names))


def rule_files(cwd: Path) -> list[Path]:
    """One file of each folder, from the project's root down, until there is no room for more."""
    config = config_for(cwd)
    found, room = existing(home() / name for name in _RULE_NAMES)[:1], config.rule_bytes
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
