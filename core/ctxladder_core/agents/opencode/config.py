"""Where OpenCode keeps its files, what its configuration says, and the rules that it loads.

It uses the XDG folders on every system. The configuration is in the spelling of 1.x, which both versions read, or in
that of 2.x.
"""

import glob
import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from ctxladder_core.agents.kit.config import Settings, existing, parse_settings
from ctxladder_core.agents.opencode.records import Version
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import read_document, repository_of
from ctxladder_core.base.machine import Machine, once_per_pass
from ctxladder_core.records.files import file_version

_NAMES = ("opencode.json", "opencode.jsonc")
_AGENT_KEYS = ("agent", "agents")
_PROVIDER_KEYS = ("provider", "providers")
_MANAGED = {"darwin": "/Library/Application Support/opencode", "win32": "C:/ProgramData/opencode"}
_VARIABLE = re.compile(r"\{env:([^{}=\0]+)\}")


def _folder(machine: Machine, variable: str, in_the_home: str) -> Path:
    return machine.folder(variable, in_the_home) / "opencode"


def config_folder(machine: Machine) -> Path:
    return _folder(machine, "XDG_CONFIG_HOME", ".config")


def _data_folder(machine: Machine) -> Path:
    return _folder(machine, "XDG_DATA_HOME", ".local/share")


def database_files(machine: Machine) -> list[Path]:
    """Each release channel has its own. The first is the one that was used last, and need not exist."""
    folder, chosen = _data_folder(machine), machine.environ.get("OPENCODE_DB")
    found = existing([folder / chosen] if chosen else [folder / "opencode.db", *sorted(folder.glob("opencode-*.db"))])
    return sorted(found, key=_last_written, reverse=True) or [folder / (chosen or "opencode.db")]


def _last_written(database: Path) -> float:
    return max((path.stat().st_mtime for path in existing([database, Path(f"{database}-wal")])), default=0)


def side_file_folders(machine: Machine) -> list[Path]:
    return [_data_folder(machine) / name for name in ("tool-output", "shell")]


def is_side_file(machine: Machine, name: str) -> bool:
    """Whether a path is where the client saves long output. A result is untrusted, and may name any file."""
    path = Path(os.path.realpath(name))
    return any(path.is_relative_to(os.path.realpath(folder)) for folder in side_file_folders(machine))


class Limits(msgspec.Struct):
    """A model's, in tokens. Zero is unknown."""

    context: int = 0
    input: int = 0
    output: int = 0


class _CachedModel(msgspec.Struct):
    limit: Limits = msgspec.field(default_factory=Limits)


class _CachedProvider(msgspec.Struct):
    models: dict[str, _CachedModel] = {}


def _is_set(machine: Machine, variable: str) -> bool:
    return machine.environ.get(variable, "").lower() in ("1", "true")


def _folders_above(machine: Machine, cwd: str) -> list[Path]:
    """A project's folder and those above it, nearest first. None if the client is told to ignore projects."""
    folder = Path(cwd)
    return (
        [folder, *folder.parents]
        if folder.is_absolute() and not _is_set(machine, "OPENCODE_DISABLE_PROJECT_CONFIG")
        else []
    )


class Config:
    """The configuration that applies in one folder."""

    def __init__(self, machine: Machine, cwd: str) -> None:
        inline, permission = (
            parse_settings(machine.environ.get(f"OPENCODE_{name}", "{}")) for name in ("CONFIG_CONTENT", "PERMISSION")
        )
        folder = machine.environ.get("OPENCODE_TEST_MANAGED_CONFIG_DIR") or _MANAGED.get(sys.platform, "/etc/opencode")
        managed = Settings.read(*(f"{folder}/{name}" for name in _NAMES)).layers
        self.machine, self._cwd = machine, cwd
        layers = (*Settings.read(*_files(machine, cwd)).layers, inline, *managed, {"permission": permission})
        self.settings = Settings(tuple(filter(None, layers)))

    def files_without_settings(self) -> list[Path]:
        return [
            path for path in existing(map(Path, _files(self.machine, self._cwd))) if not Settings.read(path).value()
        ]

    def of_agent(self, agent: str, *keys: str) -> list[Any]:
        """What applies to an agent: first what is set for all, then what is set for it."""
        places = ((), *((key, agent) for key in _AGENT_KEYS))
        return [value for place in places for key in keys for value in self.settings.values(*place, key)]

    def describes(self, agent: str) -> bool:
        return any(self.settings.values(key, agent) for key in _AGENT_KEYS)

    def mcp_servers(self) -> list[str]:
        servers = (*self.settings.items("mcp"), *self.settings.items("mcp", "servers"))
        return list(dict.fromkeys(name for name, server in servers if isinstance(server, dict) and "type" in server))

    def default_model(self, agent: str) -> str | None:
        """The configured model, or else the one that the person chose last."""
        recent = Settings.read(_folder(self.machine, "XDG_STATE_HOME", ".local/state") / "model.json").value("recent")
        for choice in (*reversed(self.of_agent(agent, "model")), *(recent if isinstance(recent, list) else ())):
            if isinstance(choice, dict):
                choice = f"{choice.get('providerID')}/{choice.get('model') or choice.get('modelID')}"
            name = _VARIABLE.sub(lambda match: self.machine.environ.get(match[1], ""), str(choice))
            if "/" in name and name.isprintable():
                return name.partition("#")[0]
        return None

    def providers_of(self, model_id: str) -> list[str]:
        """The configured providers that list a model."""
        names = dict.fromkeys(name for key in _PROVIDER_KEYS for name, _ in self.settings.items(key))
        return [
            name for name in names if any(self.settings.values(key, name, "models", model_id) for key in _PROVIDER_KEYS)
        ]

    def limits(self, model: str | None) -> Limits:
        """From the configuration, or else from the catalogue that 1.x keeps in its cache."""
        provider, _, model_id = (model or "").partition("/")
        for key in _PROVIDER_KEYS:
            place = key, provider, "models", model_id, "limit"
            stated = Limits(*(self.settings.count(*place, name) or 0 for name in Limits.__struct_fields__))
            if stated.context:
                return stated
        path = _folder(self.machine, "XDG_CACHE_HOME", ".cache") / "models.json"
        with suppress(LookupError, OSError):
            return _cached_catalogue(path, file_version(path.stat()))[provider].models[model_id].limit
        return Limits()


config_for = once_per_pass(Config)


def _files(machine: Machine, cwd: str) -> list[str]:
    """In the order in which they override each other. Triage asks for thousands, so they are plain texts."""
    own, above = config_folder(machine), [str(folder) for folder in reversed(_folders_above(machine, cwd))]
    later = filter(
        None, (*above, *(f"{folder}/.opencode" for folder in above), machine.environ.get("OPENCODE_CONFIG_DIR"))
    )
    return [
        *(f"{own}/{name}" for name in ("config.json", *_NAMES)),
        machine.environ.get("OPENCODE_CONFIG", ""),
        *(f"{folder}/{name}" for folder in later for name in _NAMES),
    ]


@lru_cache(maxsize=1)
def _cached_catalogue(path: Path, version: tuple[int, ...]) -> dict[str, _CachedProvider]:
    """It has megabytes, of which only the limits are kept."""
    try:
        return read_document(path, msgspec.json.Decoder(dict[str, _CachedProvider], strict=False).decode)
    except (InputError, ValueError):
        return {}


def rule_files(machine: Machine, version: Version, cwd: Path) -> list[Path]:
    above = _folders_above(machine, str(cwd))
    root = repository_of(cwd) if above else None
    project = above[: above.index(root) + 1 if root else 1]
    own = _of_v1(machine, project if root else above) if version is Version.V1 else _of_v2(machine, above, project)
    patterns = config_for(machine, str(cwd)).settings.all_texts("instructions")
    named = (path for pattern in patterns for path in _matches(machine, pattern, project))
    return list(dict.fromkeys((*own, *existing(named))))


def _of_v1(machine: Machine, project: list[Path]) -> list[Path]:
    """One file of the person's own, and the project's files of the first name that it has."""
    reads_claude = not (
        _is_set(machine, "OPENCODE_DISABLE_CLAUDE_CODE") or _is_set(machine, "OPENCODE_DISABLE_CLAUDE_CODE_PROMPT")
    )
    personal = [config_folder(machine) / "AGENTS.md", *([machine.home / ".claude/CLAUDE.md"] if reads_claude else [])]
    names = ("AGENTS.md", *(["CLAUDE.md"] if reads_claude else []), "CONTEXT.md")
    by_name = (existing(folder / name for folder in project) for name in names)
    return [*existing(personal)[:1], *next(filter(None, by_name), [])]


def _of_v2(machine: Machine, above: list[Path], project: list[Path]) -> list[Path]:
    """Only AGENTS.md: up to the home, or outside that up to the project's root."""
    folders = above[: above.index(machine.home) + 1] if machine.home in above else project
    return existing(folder / "AGENTS.md" for folder in (config_folder(machine), *folders))


def _matches(machine: Machine, pattern: str, project: list[Path]) -> list[Path]:
    """Of an absolute pattern only the last part is one, so that none walks the whole disk."""
    path = machine.expand(pattern)
    folders, inside = ([path.parent], path.name) if path.is_absolute() else (project, pattern)
    recursive = not path.is_absolute()
    found = ((folder, glob.glob(inside, root_dir=folder, recursive=recursive)) for folder in folders)  # noqa: PTH207
    return [folder / name for folder, names in found for name in sorted(names)]
