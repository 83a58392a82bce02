"""`ctxladder completion`: the script that makes a shell complete commands, flags and session ids."""

from argparse import ArgumentParser, Namespace

from argcomplete.shell_integration import shellcode

from ctxladder_tui.cli.output import emit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh", "powershell"))


def run(arguments: Namespace) -> int:
    script = shellcode(["ctxladder"], shell=arguments.shell)
    if arguments.json:
        emit(True, {"script": script}, ())
    else:
        print(script)
    return 0
