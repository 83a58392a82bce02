"""Starts other programs. Only the machine's PATH says which file a name means, and every argument stays text."""

import errno
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxladder_core.base.machine import Machine

_BEFORE_A_QUOTE = re.compile(r'(?<!\\)(\\++)(?="|\Z)')


def this_program() -> Path:
    """Not the first `ctxladder` on the PATH, which may be another release."""
    started, name = Path(sys.argv[0]), "ctxladder.exe" if sys.platform == "win32" else "ctxladder"
    folder = started.absolute().parent if started.name in ("ctxladder", name) else Path(sysconfig.get_path("scripts"))
    return folder / name


def invocation(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of `subprocess.run` or `Popen` that start `command`. Raises OSError if none can."""
    if sys.platform != "win32":
        return {"args": command, "env": environment}
    name, *arguments = command
    program = name if Path(name).is_absolute() else Machine(Path(), Path(), environment).program(name)
    if program is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    if program.lower().endswith(".exe"):
        return {"args": [program, *arguments], "env": environment}
    # npm installs an agent as a script for cmd. Doubled quotes keep an `&` inside quotes, but nothing guards a `%`.
    words = (_BEFORE_A_QUOTE.sub(r"\1\1", word).replace('"', '""') for word in (program, *arguments))
    if not {*(line := " ".join(f'"{word}"' for word in words))}.isdisjoint("%\r\n"):
        raise OSError(errno.EINVAL, "it is a script for cmd, which cannot be given a % or a line end")
    cmd = Path(environment.get("SYSTEMROOT", "C:/Windows"), "System32", "cmd.exe")
    # The script calls `node`, which cmd would look for in the project first.
    environment = {**environment, "NoDefaultCurrentDirectoryInExePath": "1"}
    return {"args": f'"{cmd}" /d /v:off /s /c "{line}"', "env": environment}


def end(process: subprocess.Popen[bytes], environment: Mapping[str, str]) -> None:
    """On Windows, an agent may be the child of a script, and would outlive that."""
    if sys.platform == "win32":
        with suppress(OSError):
            subprocess.run(
                **invocation(["taskkill", "/F", "/T", "/PID", str(process.pid)], environment), capture_output=True
            )
    process.terminate()
