"""Asks Git how a project stands, without letting the repository run anything or Git write anything."""

import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ctxladder_core.base.files import repository_of
from ctxladder_core.base.machine import Checkout, Machine

_PATIENCE_SECONDS = 2
_FRESH_SECONDS = 5
"""An inspector plans again at every key."""
_SAFE = {"core.fsmonitor": "", "core.hooksPath": "/dev/null", "log.showSignature": "false", "protocol.allow": "never"}


def checkout_of(machine: Machine, folder: Path) -> Checkout | None:
    """A home folder may be a repository too, and is no project."""
    top, program = repository_of(folder), machine.program("git")
    if not (top and program) or machine.home.resolve().is_relative_to(top.resolve()):
        return None
    environment = tuple(each for each in machine.environ.items() if not each[0].startswith("GIT_"))
    return _asked(program, folder, environment, int(time.monotonic() / _FRESH_SECONDS))


@lru_cache(maxsize=1)
def _asked(program: str, folder: Path, environment: tuple[tuple[str, str], ...], moment: int) -> Checkout | None:
    deadline = time.monotonic() + _PATIENCE_SECONDS

    def git(words: str, settings: Mapping[str, str] = _SAFE) -> str | None:
        variables = dict(
            environment, GIT_OPTIONAL_LOCKS="0", GIT_NO_LAZY_FETCH="1", GIT_CONFIG_COUNT=str(len(settings))
        )
        for number, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            return subprocess.run(
                [program, *words.split()], cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True,
                timeout=deadline - time.monotonic(), check=True, encoding="utf-8", errors="replace",
            ).stdout  # fmt: skip
        return None

    # A Git that is too old to take settings from variables is asked nothing more.
    names = git("config --list --name-only --show-scope -z")
    if names is None or "command\0core.fsmonitor\0" not in names or "\ufffd" in names:
        return None
    if (branch := git("branch --show-current")) is None:
        return None
    commit = git("log -1 --no-notes --format=%h%x20%s") or ""
    # To tell whether a file has changed, Git would pipe it through the repository's filters.
    filters = {name: "" for name in names.split("\0") if name.startswith("filter.")}
    status = git("status --porcelain -z --no-renames --ignore-submodules=dirty", _SAFE | filters)
    return Checkout(branch.strip(), commit.strip(), None if status is None else status.split("\0")[:-1])
