"""Answers an agent's JSON on standard input. Whatever goes wrong, the agent sees no output and a status of 0."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from ctxladder_tui.integrations.events import Event

_MOST_INPUT = 16 << 20


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--threshold", type=float, default=0.8, metavar="R", help="the share at which to warn (default: 0.8)")
    add("--debug", action="store_true", help="if there is no answer, say why on standard error")


def answer_quickly(command: str, words: list[str]) -> int:
    """Run one of our commands without the usual parser, which loads more than they can afford."""
    with quietly(debug="--debug" in words):
        parser = _Parser(add_help=False)
        add_arguments(parser)
        parser.add_argument("--json", action="store_true")
        import_module(f"ctxladder_tui.cli.commands.{command}").run(parser.parse_args(words))
    return 0


def answer(respond: Callable[[Event, Namespace], str], arguments: Namespace) -> int:
    with quietly(arguments.debug):
        if sys.stdin.isatty():
            raise ValueError("standard input is a terminal, and should be an agent's JSON")
        if text := respond(Event.of(json.loads(sys.stdin.buffer.read(_MOST_INPUT))), arguments):
            # Unbuffered, so that a closed pipe fails here and not as Python exits.
            with open(os.dup(sys.stdout.fileno()), "wb") as output:  # noqa: PTH123
                output.write(f"{text}\n".encode())
    return 0


@contextmanager
def quietly(debug: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if debug:
            print(f"ctxladder: {type(error).__name__}: {error}", file=sys.stderr)
