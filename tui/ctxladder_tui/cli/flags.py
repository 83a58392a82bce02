"""The flags that several commands share, and the core's options that they stand for."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from ctxladder_core.base.text import did_you_mean
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.status.standing import FULL_SHARE
from ctxladder_core.usecases.finding import locate_session
from ctxladder_core.usecases.options import LAST, TARGET_NAMES, Options
from ctxladder_core.usecases.sessions import read_session
from ctxladder_tui.cli.arguments import share

_FILES = ("plan", "inventory", "worker")
_TOKENS = re.compile(r"(\d{1,3}(?:[,_]\d{3}){1,4}|\d{1,15}(?:\.\d{1,6})?) ?([km]?)", re.ASCII)
_POLICIES = ("careful", "classic")
_LEAST_TOKENS, _LEAST_WINDOW = 100, 1_000
NO_BUDGET: dict[str, Any] = {"budget": None, "budget_share": None}
SESSION_HELP = "a path, a session id, a unique prefix of one, or `last`: this folder's latest"


def token_count(text: str) -> int:
    """Read `80000`, `80,000`, `80k` or `1.5m`."""
    match = _TOKENS.fullmatch(text.strip().lower().removesuffix("tokens").strip())
    count = match and Decimal(match[1].replace(",", "")) * {"": 1, "k": 1000, "m": 1_000_000}[match[2]]
    # `80.000` is eighty to some people and eighty thousand to others.
    if not match or count is None or count % 1 or ("." in text and not match[2]):
        raise ArgumentTypeError(f"{text!r} is not a number of tokens, such as 80000 or 80k")
    return int(count)


def window(text: str) -> int:
    """Nobody means so few tokens."""
    if 0 < (count := token_count(text)) < _LEAST_WINDOW:
        raise ArgumentTypeError(f"{count} tokens are too few; did you mean `{count}k`?")
    return count


def budget(text: str) -> dict[str, Any]:
    """The fields of `Options` that a number of tokens, or a share such as `25%`, stands for."""
    if "%" in text:
        return NO_BUDGET | {"budget_share": share(text)}
    if fraction := re.fullmatch(r"\s*0?[.,](\d\d?)\s*", text):
        raise ArgumentTypeError(
            f"{text!r} is not a number of tokens; did you mean `{int(fraction[1].ljust(2, '0'))}%`?"
        )
    if 0 < (count := token_count(text)) < _LEAST_TOKENS:
        raise ArgumentTypeError(f"{count} tokens are too few; did you mean `{count}k`, or `{count}%` of the window?")
    return NO_BUDGET | {"budget": count}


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
        type=share,
        default=FULL_SHARE,
        metavar="R",
        help="the share that counts as full (default: 80%%)",
    )


def add_leaf(parser: ArgumentParser) -> None:
    parser.add_argument("--leaf", metavar="ID", help="read the branch that ends at this record")


def add_target_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--to", metavar="AGENT", help=f"{', '.join(TARGET_NAMES[:-1])} or {TARGET_NAMES[-1]} (default: the source's)")
    add("--budget", type=budget, metavar="N", help="of history: 80k, or 25%% of the window (default: to 60%%)")
    add("--policy", type=_policy, choices=_POLICIES, default="careful", help="how to shrink (default: careful)")
    add_threshold(parser)
    add("--window", type=window, metavar="N", help="the source's window, if you know it")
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
