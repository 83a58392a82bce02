"""Paths as sessions state them. A session may come from any system, so both kinds of slash divide a path."""

import re
import sys
from unicodedata import normalize

_ABSOLUTE = re.compile(r"/|[A-Za-z]:[/\\]|\\\\")


def is_absolute(path: str) -> bool:
    return _ABSOLUTE.match(path) is not None


def parts_of(path: str) -> list[str]:
    return path.replace("\\", "/").split("/")


def name_of(path: str) -> str:
    return parts_of(path)[-1]


def without_folder(text: str, folder: str) -> str:
    """`text`, with each path in it that lies in `folder` made relative to that."""
    for spelling in dict.fromkeys((folder, "/".join(parts_of(folder)))) if len(folder) > 1 else ():
        text = text.replace(f"{spelling}/", "").replace(f"{spelling}\\", "")
    return text


def below(path: str, folder: str) -> str:
    """`path` relative to `folder`, if it lies there."""
    inside = len(folder) > 1 and parts_of(path[: len(folder) + 1]) == [*parts_of(folder), ""]
    return path[len(folder) + 1 :] if inside else path


def comparable(path: str) -> str:
    """Two spellings of one name give the same. macOS ignores case, and whether an accent is a character of its own."""
    if sys.platform == "darwin":
        return normalize("NFD", path).casefold()
    return path.lower() if sys.platform == "win32" else path
