"""The table of commands, and how the one that is asked for is parsed and run.

Whatever goes wrong ends in one line, or in one JSON error, and an exit status.
"""

import errno
import io
import json
import os
import re
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from ctxladder_core.base import limits
from ctxladder_core.base.errors import CtxladderError, InputError, Refusal
from ctxladder_core.base.files import too_large
from ctxladder_core.base.machine import Checkout, Machine
from ctxladder_core.base.text import did_you_mean, one_line
from ctxladder_tui import importing
from ctxladder_tui.cli import FOR_AGENTS

T = TypeVar("T")

_USAGE = """\
ctxladder            show every session, most urgent first
       ctxladder SESSION    inspect one: a path, or the start of its id
       ctxladder COMMAND    see `ctxladder COMMAND --help`"""

_DESCRIPTION = """\
Gets you working again when a coding agent's session is full or out of quota.

{commands}

What follows is for `ctxladder SESSION`. You will seldom need it."""

_ENDING = """\
Every command takes --json. The exit status is 0 when done, 1 when refused,
and 2 for unusable input."""


class Command(NamedTuple):
    module: str
    """Its family, which has `add_NAME_arguments(parser)` and `run_NAME(arguments)`. Only the one in use is imported."""
    summary: str
    example: str


_GROUPS = {
    "every day": {
        "go": Command("go", "go on with this project's work, wherever it can", "--to codex"),
        "status": Command("sessions", "say in one line how the work stands", "--check"),
        "search": Command("texts", "find anything that was said, even if it was cut", "--this-project 'retry queue'"),
        "spend": Command("spend", "show where the quota went, and what would have saved it", "--since 7d"),
        "setup": Command("setup", "put /ladder, hooks and a status line into the agents", "--yes"),
    },
    "looking closer": {
        "demo": Command("screens", "see a rescue, and every outcome, on scripted sessions", "quota-out"),
        "list": Command("sessions", "print every session, most urgent first", "--here"),
        "report": Command("sessions", "print what the inspector shows", "3f2a --budget 80k"),
        "recall": Command("texts", "print what an export removed", "9c1e07b2a4d3 --lines 1:40"),
        "reveal": Command("texts", "print a removed text with its secrets, or a mask's secret", "3fa9c1e0"),
        "redact": Command("exports", "copy a session without its content, for a bug report", "3f2a --out bug.jsonl"),
    },
    "managing exports": {
        "export": Command("exports", "write a new session, and start nothing", "3f2a --to codex"),
        "exports": Command("exports", "list exports, and what each stores", "--prune"),
        "undo": Command("exports", "delete an export and its stored texts", "7b1e"),
        "forget": Command("exports", "delete only the stored texts of an export", "7b1e"),
    },
    "for programs": {
        "inventory": Command("protocols", "print the units that a plan decides on", "3f2a --json"),
        "plan check": Command("protocols", "say whether a plan may be applied", "plan.json --inventory 3f2a"),
        "gate": Command("protocols", "say whether a worker should be replaced now", "request.json"),
        "capsule verify": Command("protocols", "check a capsule before using it", "capsule.json"),
        "statusline": Command("hooks", "answer Claude Code's request for a status line", "--debug < input.json"),
        "hook": Command("hooks", "answer an event of Claude Code or Codex", "--debug < event.json"),
        "compact": Command("compact", "answer an agent's compaction, for its plugin", "< request.json"),
        "completion": Command("setup", "print a shell's completion script", "bash >> ~/.bashrc"),
    },
}
COMMANDS = {name: command for group in _GROUPS.values() for name, command in group.items()}
NAMES = {name.partition(" ")[0]: name for name in COMMANDS}
"""Each command's whole name, by its first word."""


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise InputError("USAGE", f"{message}; see `{self.prog} --help`")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # It takes longer to import than all the rest of this module.

        print(f"ctxladder {version('ctxladder')}")
        parser.exit()


def parse_arguments(words: list[str]) -> Namespace:
    """The flags, and in `run` the function of the command."""
    if words[:1] == ["--json"]:
        words = [*words[1:], "--json"]
    if words and words[0] in NAMES:
        return _parse(command_parser([NAMES[words[0]]]), words)
    if words[:1] == ["help"]:
        return parse_arguments([*words[1:], "--help"])
    if len(words) > 1 and not words[1].startswith("-") and (question := suggestion(words[0])):
        raise InputError("USAGE", f"{words[0]}: no such command{question}")
    return _parse(inspector_parser(), words)


def _parse(parser: ArgumentParser, words: list[str]) -> Namespace:
    """The words of a query may stand on both sides of a flag."""
    arguments, rest = parser.parse_known_args(words)
    flags = [word.partition("=")[0] for word in rest if word.startswith("-")]
    if flags or (rest and "query" not in arguments):
        known = re.findall(r"(?<=\s)--[a-z-]+", arguments.own_parser.format_help())
        question = did_you_mean(f"--{flags[0].lstrip('-')}", known) if flags else ""
        advice = question or f"; see `{arguments.own_parser.prog} --help`"
        raise InputError("USAGE", f"unrecognized arguments: {' '.join(rest)}{advice}")
    if rest:
        arguments.query = [*arguments.query, *rest]
    return arguments


def command_parser(names: Iterable[str]) -> ArgumentParser:
    parser = _Parser(prog="ctxladder")
    commands = parser.add_subparsers()
    for name in names:
        module, summary, example = COMMANDS[name]
        noun, _, verb = name.partition(" ")
        parent = commands.add_parser(noun).add_subparsers(required=True) if verb else commands
        description, epilog = f"{summary[0].upper()}{summary[1:]}.", f"example:\n  ctxladder {name} {example}"
        _fill(parent.add_parser(verb or noun, description=description, epilog=epilog), module, name)
    return parser


def inspector_parser() -> ArgumentParser:
    groups = (
        "\n".join([f"{heading}:", *(f"  {name:<16}{command.summary}" for name, command in group.items())])
        for heading, group in _GROUPS.items()
    )
    description = _DESCRIPTION.format(commands="\n\n".join(groups))
    parser = _Parser(prog="ctxladder", usage=_USAGE, description=description, epilog=_ENDING)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    _fill(parser, "screens", "inspect")
    return parser


def _fill(parser: ArgumentParser, module: str, command: str) -> None:
    with importing():
        family, name = import_module(f"ctxladder_tui.cli.{module}"), command.replace(" ", "_")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=getattr(family, f"run_{name}"), own_parser=parser)
    getattr(family, f"add_{name}_arguments")(parser)


def suggestion(word: str) -> str:
    """Empty, unless the word looks like a mistyped command."""
    return "" if word in NAMES else did_you_mean(word, NAMES, "ctxladder {}")


def typed(read: Callable[[str], T]) -> Callable[[str], T]:
    """The type of a flag. Unless it is told so, argparse hides the message of a ValueError."""

    def convert(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise ArgumentTypeError(error) from None

    return convert


STANDARD_STREAM = "-"
_MAY_BE_PIPED = ("session", "file", "plan", "inventory", "worker", "request")


@contextmanager
def _files_as_typed(arguments: Namespace, machine: Machine) -> Iterator[None]:
    """Expand `~`, which a shell leaves after `=`. Put standard input in a private file, since it is read twice."""
    given = {name: value for name in _MAY_BE_PIPED if (value := getattr(arguments, name, None))}
    for name, value in given.items():
        if isinstance(value, Path):
            setattr(arguments, name, machine.expand(str(value)))
    piped = [name for name, value in given.items() if str(value) == STANDARD_STREAM]
    if not piped:
        yield
        return
    if len(piped) > 1 or not sys.stdin or sys.stdin.isatty():
        raise InputError("USAGE", "`-` stands for one file, which has to be piped to standard input")
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="ctxladder-") as folder:
        path, data = Path(folder, "standard-input"), sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1)
        if len(data) > limits.DOCUMENT_BYTES:
            raise too_large("standard input", limits.DOCUMENT_BYTES)
        path.write_bytes(data)
        del data
        setattr(arguments, piped[0], type(given[piped[0]])(path))
        arguments.is_piped = True
        try:
            yield
        except CtxladderError as error:
            raise type(error)(error.code, error.message.replace(str(path), "standard input"), error.path) from None


_REFUSED, _UNUSABLE, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def run_command(words: list[str], machine: Machine) -> int:
    if sys.stdout is None:
        return _fail(InputError("IO_FAILED", "standard output is closed"), as_json=False)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # On Windows, a pipe would get a code page of 256 characters.
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="replace")
    try:
        status = _dispatch(words, machine)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Python flushes standard output again as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL):
            return _PIPE_CLOSED
        failure = InputError("IO_FAILED", f"input or output failed: {error.strerror}")
        return _fail(failure, as_json=False)
    return status


def _dispatch(words: list[str], machine: Machine) -> int:
    try:
        arguments = parse_arguments(words)
        arguments.machine, machine.checkout_of = machine, partial(_checkout_of, machine)
        with _files_as_typed(arguments, machine):
            status: int = arguments.run(arguments)
    except CtxladderError as error:
        if words and words[0] in FOR_AGENTS:  # Another status would block the agent.
            if "--debug" in words:
                _fail(error, as_json=False)
            return 0
        if error.code == "NOT_FOUND" and words and (question := suggestion(words[0])):
            return _fail(InputError(error.code, f"{error.message}{question}"), "--json" in words)
        return _fail(error, "--json" in words)
    except OSError as error:
        if error.filename is None:
            raise
        return _fail(InputError("UNREADABLE", f"{error.filename}: {error.strerror}"), "--json" in words)
    except MemoryError:
        return _fail(InputError("OUT_OF_MEMORY", "the input needs more memory than there is"), "--json" in words)
    return status


def _checkout_of(machine: Machine, folder: Path) -> Checkout | None:
    from ctxladder_tui.git import checkout_of  # Only a command that plans an export needs it.

    return checkout_of(machine, folder)


def _fail(error: CtxladderError, as_json: bool) -> int:
    if as_json:
        field = {"path": error.path} if error.path else {}
        print(json.dumps({"error": {"code": error.code, "message": error.message, **field}}))
    else:
        print(f"ctxladder: {one_line(error.message)} [{error.code}]", file=sys.stderr)
    return _REFUSED if isinstance(error, Refusal) else _UNUSABLE
