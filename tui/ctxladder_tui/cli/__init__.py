# PYTHON_ARGCOMPLETE_OK
"""The entry point. It loads only what was asked for, since an agent may start it after every reply."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ctxladder_core.base.machine import Machine
from ctxladder_tui import tune_for_a_command

FOR_AGENTS = ("statusline", "hook")


def run() -> NoReturn:
    """The installed command."""
    # Sessions name their projects in UTF-8, which such a process cannot even open.
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    machine = Machine.current()  # Before our own variables are set, which no agent is to inherit.
    tune_for_a_command()
    if "_ARGCOMPLETE" in machine.environ:
        from ctxladder_tui.cli.setup import complete

        complete(machine)
    sys.exit(main(machine=machine))


def main(argv: Sequence[str] | None = None, machine: Machine | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    machine = machine or Machine.current()
    if len(words) == 1 and words[0] in FOR_AGENTS:  # The usual call needs no parser, which takes long to load.
        from ctxladder_tui.cli.hooks import answer

        return answer(words[0], machine)
    from ctxladder_tui.cli.arguments import run_command

    return run_command(words, machine)
