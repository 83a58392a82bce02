"""The flags that several commands share, and the core's options that they stand for."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields, replace
from pathlib import Path

from ctxladder_core.base.text import did_you_mean, share
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.status.standing import FULL_SHARE
from ctxladder_core.usecases.options import LAST, TARGET_NAMES, Options, budget_typed, token_count
from ctxladder_core.usecases.project import locate_session
from ctxladder_core.usecases.sessions import read_session
from ctxladder_tui.cli.arguments import typed

_FILES = ("plan", "inventory", "worker")
_POLICIES = ("careful", "classic")
_LEAST_WINDOW = 1_000
SESSION_HELP = "a path, a session id, a unique prefix of one, or `last`: this project's work"


def window(text: str) -> int:
    """Nobody means so few tokens."""
    if 0 < (count := token_count(text)) < _LEAST_WINDOW:
        raise ArgumentTypeError(f"{count} tokens are too few; did you mean `{count}k`?")
    return count


def _policy(text: str) -> str:
    if (name := text.strip().lower()) not in _POLICIES and (question := did_you_mean(name, _POLICIES)):
        raise ArgumentTypeError(f"{text!r} is no policy{question}")
    return name


def add_session(parser: ArgumentParser) -> None:
    """A session that may be left out."""
    parser.add_argument("session", nargs="?", default=LAST, metavar="SESSION", help=f"{SESSION_HELP} (the default)")


def add_threshold(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=typed(share),
        default=FULL_SHARE,
        metavar="R",
        help="the share that counts as full (default: 80%%)",
    )


def add_leaf(parser: ArgumentParser) -> None:
    parser.add_argument("--leaf", metavar="ID", help="read the branch that ends at this record")


def add_target_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--to", metavar="AGENT[:ACCOUNT]", help=f"{', '.join(TARGET_NAMES[:-1])} or {TARGET_NAMES[-1]}")
    add(
        "--budget",
        type=typed(budget_typed),
        metavar="N",
        help="of history: 40k, 10%% of the window, or brief (default: 25%%, and at most 80k)",
    )
    add("--note", default="", metavar="TEXT", help="your own words for the next model")
    add("--policy", type=_policy, choices=_POLICIES, default="careful", help="how to shrink (default: careful)")
    add_threshold(parser)
    add("--window", type=typed(window), metavar="N", help="the source's window, if you know it")
    add("--model", metavar="NAME", help="the target's model")
    add("--cwd", metavar="DIR", help="the folder to resume in (default: the source's latest)")
    add_leaf(parser)
    add("--raw-history", action="store_true", help="replace an encrypted compaction by the original records")
    add("--keep-secrets", action="store_true", help="do not mask secrets for another agent or provider")
    add("--personal-rules", action="store_true", help="carry your own rule files too, not only the project's")
    add("--allow-wider", action="store_true", help="go ahead even if the target cannot hold a limit of the source")


def add_inspection_flags(parser: ArgumentParser) -> None:
    add_target_flags(parser)
    add = parser.add_argument
    add("--allow-source-turns", action="store_true", help="plan as if the source could still summarise")
    add("--inventory", type=Path, metavar="FILE", help="show this inventory in place of the session's")
    add("--plan", type=Path, metavar="FILE", help="check and preview this plan")
    add("--worker", type=Path, metavar="FILE", help="use a host's gate request in place of the session's")


def plain_options(arguments: Namespace) -> Options:
    """The options that need no file."""
    names = {field.name for field in fields(Options)}.difference(_FILES)
    given = {name: value for name, value in vars(arguments).items() if name in names}
    given |= given.get("budget") or {}
    return Options(**given, store=not getattr(arguments, "no_store", False))


def all_options(arguments: Namespace) -> Options:
    options = plain_options(arguments)
    paths = {name: path for name in _FILES if (path := getattr(arguments, name, None))}
    if not paths:
        return options
    # These load the protocol models, which a screen without such files must not wait for.
    from ctxladder_core.usecases.protocol_files import read_gate_request, read_inventory, read_plan_text

    readers = {"plan": read_plan_text, "inventory": read_inventory, "worker": read_gate_request}
    return replace(options, **{name: readers[name](path) for name, path in paths.items()})  # type: ignore[arg-type]


def chosen_session(arguments: Namespace, options: Options) -> Conversation:
    location = locate_session(arguments.session, machine=arguments.machine)
    return read_session(location, leaf=options.leaf, machine=arguments.machine)
