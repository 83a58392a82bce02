"""Runs a command. Whatever goes wrong ends in one line, or in one JSON error, and an exit status."""

import io
import json
import os
import sys

from ctxladder_core.facade.basics import CtxladderError, InputError, Refusal
from ctxladder_tui.cli.arguments import parse_arguments, suggestion
from ctxladder_tui.sanitize import one_line

_REFUSED, _UNUSABLE, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def run_command(words: list[str]) -> int:
    if sys.stdout is None:
        return _fail(InputError("IO_FAILED", "standard output is closed"), as_json=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status = _dispatch(words)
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


def _dispatch(words: list[str]) -> int:
    try:
        arguments = parse_arguments(words)
        status: int = arguments.run(arguments)
    except CtxladderError as error:
        if error.code == "NOT_FOUND" and words and (question := suggestion(words[0])):
            return _fail(InputError(error.code, f"{error.message}; {question}"), "--json" in words)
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
