"""What the agents' translations of restrictions share: patterns, and what is always or never done unasked."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from ctxladder_core.agents.kit.config import text_of
from ctxladder_core.agents.kit.writer import ResumeRequest
from ctxladder_core.conversation.permissions import Permissions, Reach, Restriction

OWN_COMMANDS = ("ctxladder recall *", "ctxladder search --this-project *")

_RUN_OR_OBEYED = (
    ".agents", ".claude", ".codex", ".gemini", ".git", ".husky", ".idea", ".mcp.json", ".opencode", ".pi", ".vscode",
    "opencode.json*",
)  # fmt: skip


def protecting(request: ResumeRequest) -> tuple[Restriction, ...]:
    """An edit of these plants a hook or lifts a denial. So it is asked about, even where other edits are not."""
    is_needed = request.permissions is Permissions.ACCEPT_EDITS
    return tuple(Restriction(Reach.EDIT, name, asks=True) for name in _RUN_OR_OBEYED if is_needed)


def unread_denials(paths: Iterable[Path], cue: str = "deny") -> Iterator[Restriction]:
    """For files that gave no settings. One may have been damaged since the session ran."""
    for path in paths:
        if cue in text_of(path):
            yield Restriction(Reach.UNKNOWN, f"the denials in {path}, which does not parse")


PROJECT = "."

_WILD = re.compile(r"[*?\[]")
_GLOB_PARTS = re.compile(r"\*\*/|\*\*|\*|\?|\[[^\]/]{1,100}\]|.", re.DOTALL)
_REGEX_OF = {"**/": "(|.*/)", "**": ".*", "*": "[^/]*"}
"""Gemini CLI skips a rule that repeats a group, or makes one optional."""
_SPECIAL = re.compile(r"[.+*?^$(){}\[\]|\\]")


def is_glob(pattern: str) -> bool:
    return bool(_WILD.search(pattern))


def absolute(pattern: str | Path, base: Path) -> str:
    """A last `/**` goes, since a restriction is on all below its pattern anyway."""
    return Path(os.path.normpath(base / pattern)).as_posix().removesuffix("/**") or "/"


def in_project(pattern: str | Path, base: Path, project: Path) -> str:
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
