"""What `config.toml`, a profile and a trusted project say about a thread in one folder."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.toolkit.arguments import count_at, text_at
from ctxladder_core.agents.toolkit.configuration import as_name, existing, settings_in, table_at

_DEFAULT_PROVIDER = "openai"
_LOCAL_PROVIDERS = ("ollama", "lmstudio")
"""They are built in, and need no login."""
_PROFILE = ".config.toml"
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
    sandbox: str
    rule_names: tuple[str, ...]
    rule_bytes: int


def config_for(cwd: Path, profile: str | None = None) -> Config:
    settings = _read(home() / "config.toml")
    providers = {*table_at(settings, "model_providers"), *_LOCAL_PROVIDERS}
    providers |= {_DEFAULT_PROVIDER} if existing([home() / "auth.json"]) else set()
    settings |= table_at(table_at(settings, "profiles"), text_at(settings, "profile"))  # As older versions have them.
    settings |= _read(home() / f"{profile}{_PROFILE}") if profile else {}
    provider = as_name(settings.get("model_provider")) or _DEFAULT_PROVIDER
    folders, projects = _project_folders(cwd), table_at(settings, "projects")
    if any(table_at(projects, str(folder)).get("trust_level") == "trusted" for folder in folders):
        for folder in folders:
            settings |= _read(folder / ".codex/config.toml") if folder / ".codex" != home() else {}
    fallbacks, rule_bytes = settings.get("project_doc_fallback_filenames"), settings.get("project_doc_max_bytes")
    return Config(
        profile,
        provider,
        frozenset(providers),
        model=as_name(settings.get("model")),
        context=count_at(settings, "model_context_window"),
        compacts_at=count_at(settings, "model_auto_compact_token_limit"),
        sandbox=text_at(settings, "sandbox_mode"),
        rule_names=("AGENTS.override.md", "AGENTS.md", *map(str, fallbacks if isinstance(fallbacks, list) else ())),
        rule_bytes=rule_bytes if isinstance(rule_bytes, int) else _RULE_BYTES,
    )


def profiles() -> list[str]:
    names = (as_name(path.name.removesuffix(_PROFILE)) for path in home().glob(f"*{_PROFILE}"))
    return sorted(filter(None, names))


def rule_files(cwd: Path) -> list[Path]:
    """One file of each folder, from the project's root down, until there is no room for more."""
    config = config_for(cwd)
    found, room = existing(home() / name for name in config.rule_names[:2])[:1], config.rule_bytes
    for folder in _project_folders(cwd):
        for path in existing(folder / name for name in config.rule_names)[:1] if room > 0 else ():
            found.append(path)
            room -= path.stat().st_size
    return found


def _project_folders(cwd: Path) -> list[Path]:
    folders = [cwd, *cwd.parents]
    depth = next((depth for depth, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return folders[depth::-1]


def _read(path: Path) -> dict[str, Any]:
    return settings_in(path, tomllib.loads)
