"""The machine as a value. Nothing else reads the environment, the home or the current folder.

The status line needs it after every reply, so it imports only the standard library.
"""

import os
import sys
from collections.abc import Callable, Hashable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_PROGRAMS = (".exe", ".cmd", ".bat")
_MAY_QUERY = 0x1000


class Checkout(NamedTuple):
    """What Git says of a folder."""

    branch: str
    commit: str
    """Its short hash and its subject."""
    dirty: list[str] | None
    """Each path after its state, as `git status --short` has them. None if Git did not answer in time."""


def _no_checkout(folder: Path) -> None:
    return None


class Machine:
    """Where a person's files and programs are looked for."""

    def __init__(self, home: Path, cwd: Path, environ: Mapping[str, str]) -> None:
        self.home, self.cwd, self.environ = home, cwd, environ
        self.answers: dict[Hashable, Any] | None = None
        self.checkout_of: Callable[[Path], Checkout | None] = _no_checkout
        """The core starts no program, so a front end has to put its own way of asking Git here."""
        self._started_as: Machine | None = None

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
        machine.answers, machine.checkout_of, machine._started_as = {}, self.checkout_of, self._started_as
        return machine

    def with_variable(self, name: str, value: str | None) -> "Machine":
        """The machine as a program sees it that is started with this variable, or with None without it."""
        environ = {key: text for key, text in {**self.environ, name: value}.items() if text is not None}
        machine = Machine(self.home, self.cwd, environ)
        machine.answers, machine._started_as = None if self.answers is None else {}, self.as_started
        return machine

    @property
    def as_started(self) -> "Machine":
        """Before any variable was changed."""
        return self._started_as or self

    def expand(self, path: str) -> Path:
        """With `~` as the home."""
        return self.home / path[2:] if path == "~" or path.startswith(("~/", f"~{os.sep}")) else Path(path)

    def folder(self, variable: str, in_the_home: str) -> Path:
        """The one that a variable names, or else the usual one."""
        return self.cwd / (self.environ.get(variable) or self.home / in_the_home)

    def program(self, name: str) -> str | None:
        """Its path, if it is installed."""
        from shutil import which

        folders = self.environ.get("PATH", "")
        if sys.platform != "win32":
            return which(name, path=folders)
        # There, `which` looks in the current folder first, and so would run a program that came with the project.
        paths = (Path(folder.strip('"'), name + ending) for folder in folders.split(";") for ending in _PROGRAMS)
        return next((str(path) for path in paths if path.is_absolute() and os.path.isfile(path)), None)  # noqa: PTH113

    @property
    def data_folder(self) -> Path:
        """ctxladder's own, for what it must keep."""
        if sys.platform == "win32":
            return self.folder("LOCALAPPDATA", "AppData/Local") / "ctxladder"
        return self._base_folder("XDG_DATA_HOME", ".local/share", "Library/Application Support") / "ctxladder"

    @property
    def config_folder(self) -> Path:
        """ctxladder's own, for what the person tells it."""
        return self._base_folder("XDG_CONFIG_HOME", ".config", ".config") / "ctxladder"

    @property
    def cache_folder(self) -> Path:
        """ctxladder's own, for what it can work out again."""
        if sys.platform == "win32":
            return self.data_folder / "cache"
        return self._base_folder("XDG_CACHE_HOME", ".cache", "Library/Caches") / "ctxladder"

    def _base_folder(self, variable: str, on_linux: str, on_macos: str) -> Path:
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


def is_running(pid: int, started: str) -> bool:
    """Whether a process lives. `started` is when it began, in Linux's ticks, since its id may have gone to another."""
    if pid <= 0:
        return False
    try:
        if sys.platform == "win32":  # There, the signal that only asks would interrupt it.
            import _winapi

            process = _winapi.OpenProcess(_MAY_QUERY, False, pid)
            status = _winapi.GetExitCodeProcess(process)
            _winapi.CloseHandle(process)
            return status == _winapi.STILL_ACTIVE
        os.kill(pid, 0)
    except PermissionError:
        pass
    except (OSError, OverflowError):
        return False
    try:
        state, *figures = Path(f"/proc/{pid}/stat").read_text("latin-1").rpartition(")")[2].split()
    except OSError:
        return True
    return state != "Z" and (not started.isdecimal() or figures[18] == started)
