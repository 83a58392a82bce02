"""What `config.toml`, a profile and a trusted project say about a thread in one folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctxladder_core.agents.codex.home import home
from ctxladder_core.agents.toolkit.configuration import Settings
from ctxladder_core.agents.toolkit.untrusted import as_name, existing, text_of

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


def config_for(cwd: Path, profile: str | None = None) -> Config:
    base = Settings((_read(home() / "config.toml"),))
    inline = base.value("profiles", base.text("profile"))  # As older versions have them.
    own = Settings((*base.layers, inline, _read(home() / f"{profile}{_PROFILE}") if profile else {}))
    folders = _project_folders(cwd)
    is_trusted = any(own.text("projects", str(folder), "trust_level") == "trusted" for folder in folders)
    project = [_read(folder / ".codex/config.toml") for folder in folders if is_trusted and folder / ".codex" != home()]
    settings = Settings((*own.layers, *project))
    defined = [name for table in base.values("model_providers") if isinstance(table, dict) for name in table]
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
    folders = [cwd, *cwd.parents]
    depth = next((depth for depth, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return folders[depth::-1]


def _read(path: Path) -> dict[str, Any]:
    import tomllib  # Every start would wait for it.

    try:
        return tomllib.loads(text_of(path))
    except (ValueError, RecursionError):
        return {}
