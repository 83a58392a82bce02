"""Reads an agent's settings, and the names and files that a session or a project points at.

What cannot be used counts as absent.
"""

import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import decode_text, read_document
from ctxladder_core.records.files import file_version

_NAME = re.compile(r"\w[\w.:/@+\[\]-]{0,199}", re.ASCII)
_STRING = r'("(?:[^"\\]++|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[]}}])", re.DOTALL)


def as_name(value: str | None) -> str | None:
    """The name of a model or a provider, if it is fit for a command."""
    return value if value and _NAME.fullmatch(value) else None


def existing(paths: Iterable[Path]) -> list[Path]:
    """Those that are regular files, each once."""
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]  # noqa: PTH113  (it never raises)


def text_of(path: Path) -> str:
    try:
        return read_document(path, decode_text) if existing([path]) else ""
    except InputError:
        return ""


class Settings(Struct, frozen=True):
    """Objects of settings, of which the last counts most. A value of the wrong type counts as not set."""

    layers: tuple[Mapping[str, Any], ...]

    @classmethod
    def read(cls, *paths: str | Path) -> "Settings":
        """The files are JSON, with comments. One that is missing or damaged sets nothing."""
        return cls(tuple(map(_settings_in, paths)))

    def values(self, *keys: str) -> list[Any]:
        """What each layer that sets it says, first to last."""
        values = list(self.layers)
        for key in keys:
            values = [value[key] for value in values if isinstance(value, dict) and value.get(key) is not None]
        return values

    def value(self, *keys: str) -> Any:
        return next(reversed(self.values(*keys)), None)

    def text(self, *keys: str) -> str:
        return value if isinstance(value := self.value(*keys), str) and value.isprintable() else ""

    def texts(self, *keys: str) -> list[str]:
        """A list of texts, or a single one."""
        items = value if isinstance(value := self.value(*keys), list) else [value]
        return [item for item in items if isinstance(item, str) and item and item.isprintable()]

    def all_texts(self, *keys: str) -> list[str]:
        """The same, where the lists of all layers add up."""
        return [text for layer in self.layers for text in Settings((layer,)).texts(*keys)]

    def items(self, *keys: str) -> list[tuple[str, Any]]:
        """What each layer has in a table, first to last."""
        return [item for table in self.values(*keys) if isinstance(table, dict) for item in table.items()]

    def count(self, *keys: str) -> int | None:
        """A whole number above zero."""
        return int(value) if type(value := self.value(*keys)) in (int, float) and 1 <= value < 2**40 else None


def parse_settings(text: str) -> Mapping[str, Any]:
    """The object in a text of JSON with comments; or else an empty one."""
    try:
        settings = msgspec.json.decode(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
    except (ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def read_toml(path: Path, faults: dict[Path, str] | None = None) -> dict[str, Any]:
    """A file that is missing or damaged sets nothing. `faults` gains what is wrong with it."""
    import tomllib  # Every start would wait for it.

    try:
        return tomllib.loads(text) if (text := text_of(path)) else {}
    except (ValueError, RecursionError) as error:
        if faults is not None:
            faults[path] = f"{path} does not parse: {error}"
        return {}


def _settings_in(path: str | Path) -> Mapping[str, Any]:
    try:
        return _parsed(path, file_version(Path(path).stat())) if os.path.isfile(path) else {}  # noqa: PTH113
    except (OSError, InputError):
        return {}


@lru_cache(maxsize=256)
def _parsed(path: str | Path, version: tuple[int, ...]) -> Mapping[str, Any]:
    """A list of sessions asks for the same file once for each row."""
    return parse_settings(read_document(Path(path), decode_text))
