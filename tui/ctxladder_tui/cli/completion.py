"""`ctxladder completion` prints a shell's script, and `complete` answers that script."""

from argparse import Action, ArgumentParser, Namespace
from typing import Any

from argcomplete import autocomplete
from argcomplete.completers import FilesCompleter
from argcomplete.shell_integration import shellcode

from ctxladder_core.base.machine import Machine
from ctxladder_core.usecases.options import LAST, TARGET_NAMES
from ctxladder_tui.cli.arguments import NAMES, command_parser, inspector_parser
from ctxladder_tui.cli.printed import emit


def add_completion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh", "powershell"))


def run_completion(arguments: Namespace) -> int:
    script = shellcode(["ctxladder"], shell=arguments.shell)
    if arguments.json:
        emit(True, {"script": script}, ())
    else:
        print(script)
    return 0


def complete(machine: Machine) -> None:
    """It ends the process. Only the command that has been typed is loaded."""
    line = machine.environ.get("COMP_LINE", "")
    _, *typed = line.split() or [""]
    is_chosen = bool(typed) and typed[0] in NAMES and (len(typed) > 1 or line.endswith(" "))
    parser = command_parser([NAMES[typed[0]]]) if is_chosen else inspector_parser()

    def values(prefix: str, action: Action, **_: Any) -> list[str]:
        if action.metavar in ("FILE", "DIR") or "/" in prefix:
            return list(FilesCompleter()(prefix))
        if action.metavar not in ("SESSION", "AGENT"):
            return []
        from ctxladder_core.usecases.session_index import SessionIndex

        if action.metavar == "AGENT":
            return list(TARGET_NAMES)
        # With nothing typed, thousands of ids would bury the commands.
        listings = SessionIndex(machine).listings() if is_chosen or prefix else []
        return [*([] if is_chosen else NAMES), LAST, *(listing.id for listing in listings)]

    autocomplete(parser, always_complete_options=False, default_completer=values)  # type: ignore[arg-type]
