"""What OpenCode's configuration says: in the spelling of 1.x, which both versions read, or in that of 2.x."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from ctxladder_core.agents.opencode import home
from ctxladder_core.agents.opencode.records import ModelRef
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import read_document

_NAMES = ("opencode.json", "opencode.jsonc")
_PROVIDER_KEYS = ("provider", "providers")
_VARIABLE = re.compile(r"\{env:([^}=\0]+)\}")


class Limits(msgspec.Struct):
    """A model's, in tokens. Zero is unknown."""

    context: int = 0
    input: int = 0
    output: int = 0


class _CataloguedModel(msgspec.Struct):
    limit: Limits | None = None


class _CataloguedProvider(msgspec.Struct):
    models: dict[str, _CataloguedModel] = {}


class _Choices(msgspec.Struct):
    recent: list[ModelRef] = []


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true")


def folders_above(cwd: str) -> list[Path]:
    """A project's folder and those above it, nearest first. None if the client is told to ignore projects."""
    folder = Path(cwd)
    return [folder, *folder.parents] if folder.is_absolute() and not is_set("OPENCODE_DISABLE_PROJECT_CONFIG") else []


class Config:
    """The configuration that applies in one folder. A file that cannot be read counts as empty."""

    def __init__(self, cwd: str) -> None:
        self._documents = [document for path in _files(cwd) if (document := _document(path))]
        self._documents.append(_parse(os.environ.get("OPENCODE_CONFIG_CONTENT", "")))
        self._documents.append({"permission": _parse(os.environ.get("OPENCODE_PERMISSION", ""))})

    def values(self, *keys: str) -> Iterator[Any]:
        """What each file has at a path of keys. A later one overrides an earlier one."""
        for document in self._documents:
            value: Any = document
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                yield value

    def of_agent(self, agent: str, *keys: str) -> list[Any]:
        return [*self.values("agent", agent, *keys), *self.values("agents", agent, *keys)]

    @property
    def default_agent(self) -> str:
        return str(["build", *self.values("default_agent")][-1])

    def default_model(self, agent: str) -> str | None:
        """The configured model, or else the one that the person chose last."""
        for choice in reversed([*self.values("model"), *self.of_agent(agent, "model")]):
            if isinstance(choice, dict):
                choice = f"{choice.get('providerID')}/{choice.get('model')}"
            name = _VARIABLE.sub(lambda match: os.environ.get(match[1], ""), str(choice))
            if "/" in name:
                return name.partition("#")[0]
        with suppress(InputError, msgspec.DecodeError):
            choices = read_document(home.state_folder() / "model.json", msgspec.json.Decoder(_Choices).decode)
            return next((model.name for model in choices.recent), None)
        return None

    def providers_of(self, model_id: str) -> list[str]:
        """The configured providers that list a model."""
        names = (name for key in _PROVIDER_KEYS for each in self.values(key) if isinstance(each, dict) for name in each)
        return [name for name in dict.fromkeys(names) if self._of_model(name, model_id)]

    def limits(self, model: str | None) -> Limits:
        """From the configuration, or else from the catalogue that 1.x keeps in its cache."""
        provider, _, model_id = (model or "").partition("/")
        for stated in reversed(self._of_model(provider, model_id, "limit")):
            with suppress(msgspec.ValidationError):
                if (limits := msgspec.convert(stated, Limits, strict=False)).context > 0:
                    return limits
        path = home.cache_folder() / "models.json"
        catalogued = _catalogue(path, _changed_at(path)).get(provider, _CataloguedProvider()).models.get(model_id)
        return (catalogued and catalogued.limit) or Limits()

    def _of_model(self, provider: str, model_id: str, *keys: str) -> list[Any]:
        return [value for key in _PROVIDER_KEYS for value in self.values(key, provider, "models", model_id, *keys)]


def _files(cwd: str) -> list[str]:
    """In the order in which they override each other. Triage asks for thousands of these, so they are plain texts."""
    above = [str(folder) for folder in reversed(folders_above(cwd))]
    project = [*above, *(f"{folder}/.opencode" for folder in above)]
    later = filter(None, (*project, os.environ.get("OPENCODE_CONFIG_DIR")))
    own = home.config_folder()
    return [
        *(f"{own}/{name}" for name in ("config.json", *_NAMES)),
        os.environ.get("OPENCODE_CONFIG", ""),
        *(f"{folder}/{name}" for folder in later for name in _NAMES),
    ]


def _changed_at(path: str | Path) -> int | None:
    """None, unless it is a regular file."""
    return os.stat(path).st_mtime_ns if os.path.isfile(path) else None  # noqa: PTH113, PTH116


def _document(path: str) -> dict[str, Any]:
    changed_at = _changed_at(path)
    return {} if changed_at is None else _read(path, changed_at)


@lru_cache(maxsize=256)
def _read(path: str, changed_at: int) -> dict[str, Any]:
    try:
        return read_document(Path(path), lambda data: _parse(data.decode("utf-8-sig", "replace")))
    except InputError:
        return {}


def _parse(text: str) -> dict[str, Any]:
    """JSON that may have comments and trailing commas."""
    if not text:
        return {}
    import pyjson5  # Only those who have a configuration wait for it.

    try:
        document = pyjson5.decode(text)
    except pyjson5.Json5Exception:
        return {}
    return document if isinstance(document, dict) else {}


@lru_cache(maxsize=1)
def _catalogue(path: Path, changed_at: int | None) -> dict[str, _CataloguedProvider]:
    if changed_at is not None:
        with suppress(InputError, msgspec.DecodeError):
            return read_document(path, msgspec.json.Decoder(dict[str, _CataloguedProvider], strict=False).decode)
    return {}
