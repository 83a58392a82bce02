"""What OpenCode's configuration says: in the spelling of 1.x, which both versions read, or in that of 2.x."""

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from ctxladder_core.agents.kit.config import Settings, existing, parse_settings
from ctxladder_core.agents.opencode import home
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import read_document
from ctxladder_core.records.files import file_version

_NAMES = ("opencode.json", "opencode.jsonc")
_AGENT_KEYS = ("agent", "agents")
_PROVIDER_KEYS = ("provider", "providers")
_MANAGED = {"darwin": "/Library/Application Support/opencode", "win32": "C:/ProgramData/opencode"}
_VARIABLE = re.compile(r"\{env:([^{}=\0]+)\}")


class Limits(msgspec.Struct):
    """A model's, in tokens. Zero is unknown."""

    context: int = 0
    input: int = 0
    output: int = 0


class _CachedModel(msgspec.Struct):
    limit: Limits = msgspec.field(default_factory=Limits)


class _CachedProvider(msgspec.Struct):
    models: dict[str, _CachedModel] = {}


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true")


def folders_above(cwd: str) -> list[Path]:
    """A project's folder and those above it, nearest first. None if the client is told to ignore projects."""
    folder = Path(cwd)
    return [folder, *folder.parents] if folder.is_absolute() and not is_set("OPENCODE_DISABLE_PROJECT_CONFIG") else []


class Config:
    """The configuration that applies in one folder."""

    def __init__(self, cwd: str) -> None:
        inline, permission = (
            parse_settings(os.environ.get(f"OPENCODE_{name}", "{}")) for name in ("CONFIG_CONTENT", "PERMISSION")
        )
        folder = os.environ.get("OPENCODE_TEST_MANAGED_CONFIG_DIR") or _MANAGED.get(sys.platform, "/etc/opencode")
        managed = Settings.read(*(f"{folder}/{name}" for name in _NAMES)).layers
        self._cwd = cwd
        layers = (*Settings.read(*_files(cwd)).layers, inline, *managed, {"permission": permission})
        self.settings = Settings(tuple(filter(None, layers)))

    def files_without_settings(self) -> list[Path]:
        return [path for path in existing(map(Path, _files(self._cwd))) if not Settings.read(path).value()]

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
        recent = Settings.read(home.state_folder() / "model.json").value("recent")
        for choice in (*reversed(self.of_agent(agent, "model")), *(recent if isinstance(recent, list) else ())):
            if isinstance(choice, dict):
                choice = f"{choice.get('providerID')}/{choice.get('model') or choice.get('modelID')}"
            name = _VARIABLE.sub(lambda match: os.environ.get(match[1], ""), str(choice))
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
        path = home.cache_folder() / "models.json"
        with suppress(LookupError, OSError):
            return _cached_catalogue(path, file_version(path.stat()))[provider].models[model_id].limit
        return Limits()


def _files(cwd: str) -> list[str]:
    """In the order in which they override each other. Triage asks for thousands, so they are plain texts."""
    own, above = home.config_folder(), [str(folder) for folder in reversed(folders_above(cwd))]
    later = filter(None, (*above, *(f"{folder}/.opencode" for folder in above), os.environ.get("OPENCODE_CONFIG_DIR")))
    return [
        *(f"{own}/{name}" for name in ("config.json", *_NAMES)),
        os.environ.get("OPENCODE_CONFIG", ""),
        *(f"{folder}/{name}" for folder in later for name in _NAMES),
    ]


@lru_cache(maxsize=1)
def _cached_catalogue(path: Path, version: tuple[int, ...]) -> dict[str, _CachedProvider]:
    """It has megabytes, of which only the limits are kept."""
    try:
        return read_document(path, msgspec.json.Decoder(dict[str, _CachedProvider], strict=False).decode)
    except (InputError, ValueError):
        return {}
