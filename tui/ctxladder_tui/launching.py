"""Starts an agent in this terminal: in our place, or as our child. The core starts no program."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from ctxladder_core.base.errors import InputError
from ctxladder_core.base.machine import Machine
from ctxladder_tui import phrases
from ctxladder_tui.programs import end, invocation, this_program

if TYPE_CHECKING:
    from ctxladder_core.usecases.go import Circumstances, Going

KILLED_BY = 128
"""Plus the signal's number, as a shell would report it."""
STOPS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
"""Being told to stop, and losing the terminal."""
_CHECK_SECONDS, _READING_SECONDS, _POLL_SECONDS, _GRACE_SECONDS = 10, 3, 0.5, 10
_LONG_AGO_SECONDS = 60
_SANE = (
    "\x1b7\x1b[?1049l\x1b[r\x1b8"  # The main screen, all of it scrolling, with the cursor where it is.
    "\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?2026l"  # No mouse, focus or paste reports.
    "\x1b[<u\x1b[>4m\x1b[?1l\x1b[0m\x1b[?25h\x1b[J\n"  # Plain keys, plain text and a cursor.
)


def circumstances() -> Circumstances:
    from ctxladder_core.usecases.go import Circumstances  # The first screen does not wait for it.

    program = this_program()
    return Circumstances(program.parent if program.is_file() else None, _is_signed_out)


def _is_signed_out(check: Sequence[str], environment: Mapping[str, str]) -> bool:
    """The output is discarded unread, since it may show a part of a key."""
    nothing = subprocess.DEVNULL
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            **invocation(check, environment), stdin=nothing, stdout=nothing, stderr=nothing, timeout=_CHECK_SECONDS
        )
        return done.returncode == 1
    return False


def become(going: Going, machine: Machine) -> NoReturn:
    """The agent takes our place, where the system can do that."""
    if sys.platform == "win32":
        sys.exit(watch(going, machine, lambda: False))
    _prepare(going, machine)
    with _starting(command := going.commands[-1]):
        os.chdir(going.cwd)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the agent would inherit that.
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, going.environment(machine))


def watch(going: Going, machine: Machine, should_end: Callable[[], bool]) -> int:
    """Run the agent until it leaves, or should be ended. A signal that ends us is passed on to it first."""
    _prepare(going, machine)
    received: list[int] = []
    # Ctrl-C is the agent's, which gets it from the terminal.
    with (
        _terminal_kept(),
        handling([signal.SIGINT], lambda *_: None),
        handling(STOPS, lambda number, _: received.append(number)),
    ):
        with _starting(command := going.commands[-1]):
            agent = subprocess.Popen(**invocation(command, going.environment(machine)), cwd=going.cwd)
        while not (_ends_within(agent, _POLL_SECONDS) or received or should_end()):
            pass
        if is_cut_short := agent.poll() is None:
            end(agent, machine.environ)
            if not _ends_within(agent, _GRACE_SECONDS):
                agent.kill()
        if (status := agent.wait()) or is_cut_short:
            with suppress(OSError):
                print(_SANE, end="", flush=True)
    if received:
        raise SystemExit(KILLED_BY + received[0])
    return KILLED_BY - status if status < 0 else status


@contextmanager
def handling(numbers: Sequence[int], handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def was_typed_in() -> bool:
    """Whether the agent has read from the terminal since the last call.

    Linux notes a read only if the last one is eight seconds old, so its time is put back.
    """
    with suppress(OSError, TypeError):
        status, now = os.fstat(terminal := sys.stdin.fileno()), time.time()
        if status.st_atime > now - _LONG_AGO_SECONDS / 2:
            os.utime(terminal, (now - _LONG_AGO_SECONDS, status.st_mtime))
            return True
    return False


def one_key(offer: str) -> str:
    """Whatever was typed before, which was meant for the agent, is dropped."""
    if sys.platform == "win32":
        import msvcrt

        print(offer, flush=True)
        return msvcrt.getwch()
    import termios
    import tty

    with _terminal_kept():
        tty.setcbreak(sys.stdin, termios.TCSAFLUSH)
        print(offer, flush=True)
        return os.read(sys.stdin.fileno(), 64).decode(errors="replace")


def _prepare(going: Going, machine: Machine) -> None:
    """Run the commands that come before the agent's own, such as an import."""
    sys.stdout.flush()
    if phrases.warnings(going):
        time.sleep(_READING_SECONDS)  # The agent's screen will cover them.
    for command in going.commands[:-1]:
        with _starting(command):
            done = subprocess.run(
                **invocation(command, going.environment(machine)), cwd=going.cwd, stdin=subprocess.DEVNULL
            )
        if done.returncode:
            message = f"`{command[0]} {command[1]}` failed with {done.returncode}. To try again: {going.command_line}"
            raise InputError("IO_FAILED", message)


@contextmanager
def _starting(command: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError("NOT_INSTALLED", f"{command[0]}: cannot be started: {error.strerror}") from None


def _ends_within(agent: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        agent.wait(seconds)
    return agent.returncode is not None


@contextmanager
def _terminal_kept() -> Iterator[None]:
    """An agent that is ended by a signal may leave it raw."""
    if sys.platform == "win32":
        yield
        return
    import termios

    modes = termios.tcgetattr(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal is gone.
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, modes)
