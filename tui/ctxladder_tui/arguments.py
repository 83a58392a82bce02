"""The commands and their flags."""

import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

from ctxladder_core.errors import InputError

_USAGE = """\
ctxladder                     list every session here, most urgent first
       ctxladder SESSION [options]   inspect one
       ctxladder COMMAND ..."""

_DESCRIPTION = """\
Inspect a full or out-of-quota Claude Code or Codex session, shrink it offline,
and write a new session that either client resumes.

commands (each takes --json and --help):
{commands}"""

_EXAMPLES = """\
examples:
  ctxladder demo                          see every outcome, on bundled sessions
  ctxladder 3f2a                          inspect the session whose id starts so
  ctxladder export 3f2a --to codex        out of quota: go on in the other client
  ctxladder export 3f2a --budget 80k      full: go on with a smaller history
  ctxladder recall 9c1e07b2a4d3 --grep E  get back part of what an export removed

exit status: 0 done, 1 refused, 2 unusable input or usage"""

_SESSION_HELP = "a path, a session id, or a unique prefix of one"
_TOKENS = re.compile(r"(\d{1,3}(?:[,_]\d{3}){1,4}|\d{1,15}(?:\.\d{1,6})?)([km]?)", re.ASCII)
_LINES = re.compile(r"(\d{0,15})(?:([:,-])(\d{0,15}))?", re.ASCII)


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


def token_count(text: str) -> int:
    """Read `80000`, `80,000`, `80k` or `1.5m`."""
    match = _TOKENS.fullmatch(text.strip().lower())
    count = match and Decimal(match[1].replace(",", "")) * {"": 1, "k": 1000, "m": 1_000_000}[match[2]]
    # `80.000` is eighty to some people and eighty thousand to others.
    if not match or count is None or count % 1 or ("." in text and not match[2]):
        raise ArgumentTypeError(f"{text!r} is not a number of tokens, such as 80000 or 80k")
    return int(count)


def _line_range(text: str) -> tuple[int, int | None]:
    match = _LINES.fullmatch(text)
    if match and (match[1] or match[3]):
        first = int(match[1] or 1)
        last = (int(match[3]) if match[3] else None) if match[2] else first
        if first >= 1 and (last is None or last >= first):
            return first, last
    raise ArgumentTypeError(f"{text!r} is not a range of lines, such as 10:40, 10: or :40")


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ArgumentTypeError(f"{text!r} is not a regular expression ({error})") from None


def parse_arguments(words: list[str]) -> Namespace:
    """The flags, and in `run` the module and function of the command."""
    parser, summaries = _command_parser()
    if words[:1] == ["--json"]:
        words = [*words[1:], "--json"]
    if words and words[0] in summaries:
        return parser.parse_args(words)
    if words[:1] == ["help"]:
        return parse_arguments([*words[1:], "--help"])
    if len(words) > 1 and not words[1].startswith("-") and (meant := get_close_matches(words[0], summaries, 1)):
        raise InputError("USAGE", f"{words[0]}: no such command; did you mean `ctxladder {meant[0]}`?")
    listing = "\n".join(f"  {name:<11}{summary}" for name, summary in summaries.items())
    inspector = _Parser(
        prog="ctxladder", usage=_USAGE, description=_DESCRIPTION.format(commands=listing), epilog=_EXAMPLES
    )
    inspector.add_argument("session", nargs="?", metavar="SESSION", help=_SESSION_HELP)
    inspector.add_argument("--version", action=_Version, nargs=0, help="print the version")
    _add_inspection_flags(inspector)
    inspector.add_argument("--json", action="store_true", help="print the report, or the list, as JSON")
    inspector.set_defaults(run="screens:inspect", search="", provider=None, here=False)
    return inspector.parse_args(words)


def _command_parser() -> tuple[ArgumentParser, dict[str, str]]:
    parser = _Parser(prog="ctxladder")
    commands = parser.add_subparsers()
    summaries: dict[str, str] = {}

    def command(name: str, run: str, summary: str, example: str) -> ArgumentParser:
        noun, _, verb = name.partition(" ")
        summaries[noun] = f"{verb}: {summary}" if verb else summary
        parent = commands.add_parser(noun).add_subparsers(required=True) if verb else commands
        new: ArgumentParser = parent.add_parser(
            verb or noun,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  ctxladder {name} {example}",
        )
        new.add_argument("--json", action="store_true", help="print JSON")
        new.set_defaults(run=run)
        return new

    new = command("demo", "screens:demo", "open the bundled scenarios", "quota-out")
    new.add_argument("name", nargs="?", metavar="NAME", help="one scenario; leave it out to choose")

    new = command("list", "sessions:triage", "print every session here, most urgent first", "--here")
    new.add_argument("search", nargs="?", default="", metavar="TEXT", help="only rows with these words")
    new.add_argument("--provider", metavar="CLIENT", help="only claude or codex")
    new.add_argument("--here", action="store_true", help="only the current project")
    _add_threshold(new)

    new = command("report", "sessions:report", "print what the inspector shows", "3f2a --budget 80k")
    new.add_argument("session", metavar="SESSION", help=_SESSION_HELP)
    _add_inspection_flags(new)

    new = command("export", "sessions:export", "write a new session, and say how to resume it", "3f2a --to codex")
    new.add_argument("session", metavar="SESSION", help=_SESSION_HELP)
    _add_target_flags(new)
    new.add_argument("--out", type=Path, metavar="FILE", help="write here, not into the client's folder")
    new.add_argument("--plan", type=Path, metavar="FILE", help="apply this plan first, if it is authorized")
    new.add_argument("--reconciled", action="store_true", help="you stopped the client and checked its open calls")
    new.add_argument("--no-store", action="store_true", help="do not keep what is removed for `recall`")

    new = command("recall", "store:recall", "print what an export removed", "9c1e07b2a4d3 --lines 1:40")
    new.add_argument("reference", metavar="REF", help="as a placeholder gives it")
    new.add_argument("--grep", type=_pattern, metavar="PATTERN", help="only lines that match this regex")
    new.add_argument("--lines", type=_line_range, metavar="FROM:TO", help="only these lines, counted from 1")
    new.add_argument("-n", "--line-numbers", action="store_true", help="number the lines")

    new = command("forget", "store:forget", "delete what one export stored", "7b1e")
    new.add_argument("session", metavar="SESSION", help="the id of the exported session, or its file")

    new = command("inventory", "protocols:inventory", "print the units that a plan decides on", "3f2a --json")
    new.add_argument("file", metavar="FILE", help="a session or an inventory file")

    new = command("plan check", "protocols:check", "parse, bind and authorize a plan", "plan.json --inventory 3f2a")
    new.add_argument("plan", type=Path, metavar="PLAN")
    new.add_argument("--inventory", required=True, metavar="FILE", help="a session or an inventory file")
    new.add_argument(
        "--required-reduction", type=token_count, default=0, metavar="N", help="tokens that it has to save"
    )

    new = command("gate", "protocols:gate", "decide on a worker that a host describes", "request.json")
    new.add_argument("request", type=Path, metavar="REQUEST")

    new = command("capsule verify", "protocols:verify", "check a capsule as its consumer", "capsule.json")
    new.add_argument("file", type=Path, metavar="FILE")

    new = command(
        "redact",
        "sessions:redact",
        "copy a session's shape and sizes, without its content",
        "3f2a --out bug.jsonl",
    )
    new.add_argument("session", metavar="SESSION", help=_SESSION_HELP)
    new.add_argument("--out", type=Path, required=True, metavar="FILE", help="where to write the copy")
    return parser, summaries


def _add_threshold(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        default=0.8,
        metavar="R",
        help="the share that counts as full (default: 0.8)",
    )


def _add_target_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--to", metavar="CLIENT", help="claude or codex (default: the source's)")
    add("--budget", type=token_count, metavar="N", help="tokens of history (default: start 60%% full)")
    add("--policy", choices=("careful", "classic"), default="careful", help="how to shrink (default: careful)")
    _add_threshold(parser)
    add("--window", type=token_count, metavar="N", help="the source's window, if you know it")
    add("--model", metavar="NAME", help="the target's model")
    add("--raw-history", action="store_true", help="replace an encrypted compaction by the original records")


def _add_inspection_flags(parser: ArgumentParser) -> None:
    _add_target_flags(parser)
    add = parser.add_argument
    add("--allow-source-turns", action="store_true", help="plan as if the source could still summarise")
    add("--inventory", type=Path, metavar="FILE", help="show this inventory in place of the session's")
    add("--plan", type=Path, metavar="FILE", help="check and preview this plan")
    add("--worker", type=Path, metavar="FILE", help="use a host's gate request in place of the session's")
