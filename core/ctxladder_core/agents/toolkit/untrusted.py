"""Names and files that a session or a project points at. What cannot be used counts as absent."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.reading import read_document

_NAME = re.compile(r"\w[\w.:/@+\[\]-]{0,199}", re.ASCII)


def as_name(value: str | None) -> str | None:
    """The name of a model or a provider, if it is fit for a command."""
    return value if value and _NAME.fullmatch(value) else None


def existing(paths: Iterable[Path]) -> list[Path]:
    """Those that are regular files, each once."""
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]  # noqa: PTH113  (it never raises)


def text_of(path: Path) -> str:
    try:
        return read_document(path, lambda data: data.decode("utf-8-sig", "replace")) if existing([path]) else ""
    except InputError:
        return ""
