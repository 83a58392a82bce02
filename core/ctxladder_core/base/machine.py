"""The machine as a value. Nothing else reads the environment, the home or the current folder.

The status line needs it after every reply, so it imports only the standard library.
"""

import os
import sys
from collections.abc import Callable, Hashable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Machine:
    """Where a person's files and programs are looked for."""

    def __init__(self, home: Path, cwd: Path, environ: Mapping[str, str]) -> None:
        self.home, self.cwd, self.environ = home, cwd, environ
        self.answers: dict[Hashable, Any] | None = None

    @classmethod
    def current(cls) -> "Machine":
        """This process's, as it is now."""
        home, environ = Path(os.path.expanduser("~")), dict(os.environ)  # noqa: PTH111  (`Path.home` may raise)
        try:
            return cls(home, Path.cwd(), environ)
        except OSError:  # The folder has been deleted.
            return cls(home, Path(environ.get("PWD") or home), environ)

    @classmethod
    def inside(cls, folder: Path) -> "Machine":
        """One that has nothing of the person's: no sessions, no settings and no programs."""
        return cls(folder, folder, {})

    def for_one_pass(self) -> "Machine":
        """The same machine, for work on thousands of sessions. It looks only once at what they share."""
        if self.answers is not None:
            return self
        machine = Machine(self.home, self.cwd, self.environ)
        machine.answers = {}
        return machine

    def expand(self, path: str) -> Path:
        """With `~` as the home."""
        return self.home / path[2:] if path == "~" or path.startswith("~/") else Path(path)

    def folder(self, variable: str, in_the_home: str) -> Path:
        """The one that a variable names, or else the usual one."""
        return self.cwd / (self.environ.get(variable) or self.home / in_the_home)

    def program(self, name: str) -> str | None:
        """Its path, if it is installed."""
        from shutil import which

        return which(name, path=self.environ.get("PATH", ""))

    @property
    def data_folder(self) -> Path:
        """ctxladder's own, for what it must keep."""
        return self._base_folder("XDG_DATA_HOME", ".local/share", "Library/Application Support") / "ctxladder"

    @property
    def cache_folder(self) -> Path:
        """ctxladder's own, for what it can work out again."""
        return self._base_folder("XDG_CACHE_HOME", ".cache", "Library/Caches") / "ctxladder"

    def _base_folder(self, variable: str, on_linux: str, on_macos: str) -> Path:
        if sys.platform == "win32":
            return self.folder("LOCALAPPDATA", "AppData/Local")
        named = Path(self.environ.get(variable, ""))
        return named if named.is_absolute() else self.home / (on_macos if sys.platform == "darwin" else on_linux)


def once_per_pass(look: Callable[[Machine, *Arguments], T]) -> Callable[[Machine, *Arguments], T]:
    """On a machine `for_one_pass`, the same arguments get the same answer. On any other, each call looks anew."""

    @wraps(look)
    def remembering(machine: Machine, /, *arguments: *Arguments) -> T:
        if machine.answers is None:
            return look(machine, *arguments)
        if (key := (look, arguments)) not in machine.answers:
            machine.answers[key] = look(machine, *arguments)
        answer: T = machine.answers[key]
        return answer

    return remembering
