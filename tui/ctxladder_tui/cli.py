"""The entry point. Whatever goes wrong ends in one line, or in one JSON error, and an exit status."""

import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ctxladder_core.errors import CtxladderError, InputError, Refusal
from ctxladder_tui.arguments import parse_arguments
from ctxladder_tui.harmless import one_line

_REFUSED, _UNUSABLE, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def run() -> NoReturn:
    """The installed command."""
    held: list[object] = []
    status = main(held=held)
    if held:
        # Freeing a large session, entry by entry, would add a twentieth to the time. The system does it at once.
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def main(argv: Sequence[str] | None = None, held: list[object] | None = None) -> int:
    """Run a command. It adds to `held` what is large, and needs no cleaning up."""
    words = list(sys.argv[1:] if argv is None else argv)
    # A large session is millions of small objects with no cycles, which the collector would visit in vain.
    gc.set_threshold(200_000, 50, 100)
    # Pydantic would search every installed package for plug-ins, at each start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if sys.stdout is None:
        return _fail(InputError("IO_FAILED", "standard output is closed"), as_json=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = _dispatch(words, [] if held is None else held)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Python flushes standard output again as it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        failure = InputError("IO_FAILED", f"input or output failed: {error.strerror}")
        return _fail(failure, as_json=False)
    return status


def _dispatch(words: list[str], held: list[object]) -> int:
    try:
        arguments = parse_arguments(words)
        arguments.held = held
        # A command imports only what it needs: no headless one loads Textual, and `recall` loads no model.
        module, function = arguments.run.split(":")
        status: int = getattr(import_module(f"ctxladder_tui.commands.{module}"), function)(arguments)
    except CtxladderError as error:
        return _fail(error, "--json" in words)
    except OSError as error:
        if error.filename is None:
            raise
        return _fail(InputError("UNREADABLE", f"{error.filename}: {error.strerror}"), "--json" in words)
    except MemoryError:
        return _fail(InputError("OUT_OF_MEMORY", "the input needs more memory than there is"), "--json" in words)
    return status


def _fail(error: CtxladderError, as_json: bool) -> int:
    if as_json:
        field = {"path": error.path} if error.path else {}
        print(json.dumps({"error": {"code": error.code, "message": error.message, **field}}))
    else:
        print(f"ctxladder: {one_line(error.message)} [{error.code}]", file=sys.stderr)
    return _REFUSED if isinstance(error, Refusal) else _UNUSABLE
