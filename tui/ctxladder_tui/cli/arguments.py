"""The table of commands, and the parser for the one that is asked for."""

from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

from ctxladder_core.facade.basics import InputError
from ctxladder_tui.tuning import importing

_USAGE = """\
ctxladder                     list every session here, most urgent first
       ctxladder SESSION [options]   inspect one
       ctxladder COMMAND ..."""

_DESCRIPTION = """\
Inspect a coding agent's full or out-of-quota session, shrink it offline, and
write a new session that the same agent or another one resumes.

commands (each takes --json and --help):
{commands}"""

_EXAMPLES = """\
examples:
  ctxladder demo                          see every outcome, on bundled sessions
  ctxladder 3f2a                          inspect the session whose id starts so
  ctxladder export 3f2a --to codex        out of quota: go on in another agent
  ctxladder export 3f2a --budget 80k      full: go on with a smaller history
  ctxladder recall 9c1e07b2a4d3 --grep E  get back part of what an export removed

exit status: 0 done, 1 refused, 2 unusable input or usage"""


class Command(NamedTuple):
    module: str
    """In `commands`. It has `add_arguments(parser)` and `run(arguments)`, and is imported only when it is used."""
    summary: str
    example: str


COMMANDS = {
    "demo": Command("demo", "open the bundled scenarios", "quota-out"),
    "list": Command("list_sessions", "print every session here, most urgent first", "--here"),
    "status": Command("status", "say in one line how a session stands", "--check"),
    "report": Command("report", "print what the inspector shows", "3f2a --budget 80k"),
    "export": Command("export", "write a new session, and say how to resume it", "3f2a --to codex"),
    "recall": Command("recall", "print what an export removed", "9c1e07b2a4d3 --lines 1:40"),
    "reveal": Command("reveal", "print a removed text with its secrets, or a mask's secret", "3fa9c1e0"),
    "forget": Command("forget", "delete what one export stored", "7b1e"),
    "search": Command("search", "find text in a session and all behind it", "--this-project 'retry queue'"),
    "exports": Command("exports", "list exports, and what each stores", "--prune"),
    "undo": Command("undo", "delete an export and its stored texts", "7b1e"),
    "inventory": Command("inventory", "print the units that a plan decides on", "3f2a --json"),
    "plan check": Command("plan_check", "parse, bind and authorize a plan", "plan.json --inventory 3f2a"),
    "gate": Command("gate", "decide on a worker that a host describes", "request.json"),
    "capsule verify": Command("capsule_verify", "check a capsule as its consumer", "capsule.json"),
    "redact": Command("redact", "copy a session's shape and sizes, without its content", "3f2a --out bug.jsonl"),
    "setup": Command("setup", "install the status line and the hooks, or remove them", "--yes"),
    "statusline": Command("statusline", "answer Claude Code's request for a status line", "--debug < input.json"),
    "hook": Command("hook", "answer an event of Claude Code or Codex", "--debug < event.json"),
    "completion": Command("completion", "print a shell's completion script", "bash >> ~/.bashrc"),
}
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
        return _parse_command(words)
    if words[:1] == ["help"]:
        return parse_arguments([*words[1:], "--help"])
    if len(words) > 1 and not words[1].startswith("-") and (question := suggestion(words[0])):
        raise InputError("USAGE", f"{words[0]}: no such command; {question}")
    return inspector_parser().parse_args(words)


def _parse_command(words: list[str]) -> Namespace:
    """The words of a query may stand on both sides of a flag."""
    parser = command_parser([NAMES[words[0]]])
    arguments, rest = parser.parse_known_args(words)
    if rest and ("query" not in arguments or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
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
        _fill(parent.add_parser(verb or noun, description=description, epilog=epilog), module)
    return parser


def inspector_parser() -> ArgumentParser:
    listing = "\n".join(f"  {name:<16}{command.summary}" for name, command in COMMANDS.items())
    parser = _Parser(
        prog="ctxladder", usage=_USAGE, description=_DESCRIPTION.format(commands=listing), epilog=_EXAMPLES
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    _fill(parser, "inspect")
    return parser


def _fill(parser: ArgumentParser, module: str) -> None:
    with importing():
        command = import_module(f"ctxladder_tui.cli.commands.{module}")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=command.run)
    command.add_arguments(parser)


def suggestion(word: str) -> str:
    """Empty, unless the word looks like a mistyped command."""
    from difflib import get_close_matches

    meant = [] if word in NAMES else get_close_matches(word, NAMES, 1)
    return f"did you mean `ctxladder {meant[0]}`?" if meant else ""
