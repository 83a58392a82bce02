"""The patterns of restrictions, on their way from one agent's syntax to another's."""

import os
import re
from pathlib import Path, PurePosixPath

PROJECT = "."

_WILD = re.compile(r"[*?\[]")
_GLOB_PARTS = re.compile(r"\*\*/|\*\*|\*|\?|\[[^\]/]{1,100}\]|.", re.DOTALL)
_REGEX_OF = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_SPECIAL = re.compile(r"[.+*?^$(){}\[\]|\\]")


def is_glob(pattern: str) -> bool:
    return bool(_WILD.search(pattern))


def absolute(pattern: str, base: Path) -> str:
    """It may start with `~`. A last `/**` goes, since a restriction is on all below its pattern anyway."""
    start = Path.home() / pattern[2:] if pattern.partition("/")[0] == "~" else base / pattern
    return Path(os.path.normpath(start)).as_posix().removesuffix("/**") or "/"


def in_project(pattern: str, base: Path, project: Path) -> str:
    """A pattern that starts at `base`, as a restriction has it: relative if it is in the project, so it moves along."""
    path = PurePosixPath(absolute(pattern, base))
    return str(path.relative_to(project.as_posix()) if path.is_relative_to(project.as_posix()) else path)


def literal_regex(text: str) -> str:
    """Unlike `re.escape`, in a form that JavaScript and RE2 take too."""
    return _SPECIAL.sub(r"\\\g<0>", text)


def path_regex(pattern: str) -> str:
    """A class of characters becomes any character, which errs on the safe side."""
    return "".join(
        _REGEX_OF.get(part) or ("[^/]" if part == "?" or len(part) > 1 else literal_regex(part))
        for part in _GLOB_PARTS.findall(pattern)
    )


def command_regex(pattern: str, end: str) -> str:
    """`end` matches where a command ends."""
    words = pattern.removesuffix(" *")
    return ".*".join(map(literal_regex, words.split("*"))) + (f"(?: |{end})" if words != pattern else end)
