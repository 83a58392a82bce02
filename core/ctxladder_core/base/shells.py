"""Commands as text: for the person's shell, which on Windows is taken to be PowerShell, and for an agent's hooks."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence

_BARE = re.compile(r"[\w/][\w./:-]*|--?[A-Za-z][\w-]*|--[\w-]+=[\w./-]+", re.ASCII)
_NUMBER = re.compile(r"0x|\d+(?:\.|[a-z]{1,4}$|e[\d-])|0\d", re.IGNORECASE)
"""PowerShell may respell a bare word that it can read as a number."""
_APOSTROPHE = re.compile("['‘’‚‛]")
_EXPANDED = "$`“”„"
_NEEDS_QUOTES = re.compile(rf"(?P<expanded>[{_EXPANDED}]+)|[^\w./:{_EXPANDED}-]+")


def quoted(word: str) -> str:
    """On Windows a model may run it in Git Bash, so a backslash is quoted too."""
    if sys.platform != "win32":
        return shlex.quote(word)
    return word if _BARE.fullmatch(word) and not _NUMBER.match(word) else _literal(word)


def _literal(word: str) -> str:
    return "'" + _APOSTROPHE.sub(lambda mark: mark[0] * 2, word) + "'"


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(quoted, words))


def shell_line(commands: Sequence[Sequence[str]], folder: str | None, variables: Mapping[str, str]) -> str:
    """It stops at the first failure. The variables are for the last command alone."""
    *first, last = map(command_line, commands)
    if sys.platform != "win32":
        settings = (f"{name}={quoted(value)}" for name, value in variables.items())
        return " && ".join([*([f"cd {quoted(folder)}"] if folder else []), *first, " ".join([*settings, last])])
    # The PowerShell that comes with Windows has no `&&`, and none sets a variable for one command.
    for name, value in variables.items():
        setting = f"${name} = $env:{name}; $env:{name} = {_literal(value) if value else '$null'}"
        last = f"{setting}; try {{ {last} }} finally {{ $env:{name} = ${name} }}"
    for step in reversed([*([f"cd -LiteralPath {_literal(folder)}"] if folder else []), *first]):
        last = f"{step}; if ($?) {{ {last} }}"
    return last


def copying(source: str, folder: str, destination: str) -> list[list[str]]:
    """The commands that copy a file into a folder that may not exist yet."""
    if sys.platform != "win32":
        return [["mkdir", "-p", folder], ["cp", source, destination]]
    made = f"$null = [IO.Directory]::CreateDirectory({_literal(folder)})"
    return [
        [
            "powershell",
            "-NoProfile",
            "-Command",
            f"{made}; [IO.File]::Copy({_literal(source)}, {_literal(destination)}, $true)",
        ]
    ]


def in_a_hook(program: str) -> str:
    """A program's path as the first word of a hook or a status line.

    On Windows, that may be given to Git Bash, PowerShell or cmd. Bash drops backslashes, and PowerShell only prints a
    word that starts with a quote. So the slashes lean forward, and the quotes stand inside the word.
    """
    if sys.platform != "win32":
        return shlex.quote(program)
    return _NEEDS_QUOTES.sub(
        lambda run: f"'{run[0]}'" if run["expanded"] else f'"{run[0]}"', program.replace("\\", "/")
    )
