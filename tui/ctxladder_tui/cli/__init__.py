# PYTHON_ARGCOMPLETE_OK
"""The entry point. It loads only what was asked for, since an agent may start it after every reply."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ctxladder_tui.tuning import tune_for_a_command

_FOR_AGENTS = ("statusline", "hook")


def run() -> NoReturn:
    """The installed command."""
    # Sessions name their projects in UTF-8, which such a process cannot even open.
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    tune_for_a_command()
    if "_ARGCOMPLETE" in os.environ:
        from ctxladder_tui.cli.completion import complete

        complete()
    sys.exit(main())


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in _FOR_AGENTS and not {"-h", "--help"}.intersection(words):
        from ctxladder_tui.cli.hooks import answer_quickly

        return answer_quickly(words[0], words[1:])
    from ctxladder_tui.cli.arguments import run_command

    return run_command(words)
