"""The installed command on a pseudo-terminal: what is left on it, and in what state, when the app ends."""

import os
import pty
import select
import signal
import subprocess
import termios
from contextlib import contextmanager

import pytest

from tests.support.commands import CTXLADDER
from tests.support.machine import install
from tests.support.sessions import EARLIER, chat

LEAVES_THE_SCREEN = "\x1b[?1049l"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


class Terminal:
    def __init__(self, ours, theirs, process):
        self._ours, self._theirs, self.process, self._seen = ours, theirs, process, b""

    def wait_for(self, text):
        while text.encode() not in self._seen:
            assert select.select([self._ours], [], [], 60)[0], self._seen[-2000:]
            self._seen += os.read(self._ours, 1 << 16)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def ending(self):
        """The exit status, and what was printed after the screen was left."""
        self.wait_for(LEAVES_THE_SCREEN)
        status = self.process.wait(60)
        assert termios.tcgetattr(self._theirs)[3] & termios.ECHO
        os.write(self._theirs, b"<end>")
        self.wait_for("<end>")
        return status, self._seen.decode().rpartition(LEAVES_THE_SCREEN)[2]


@contextmanager
def terminal(*words, **environment):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = subprocess.Popen([*CTXLADDER, *words], env=os.environ | environment, **streams)
    try:
        yield Terminal(ours, theirs, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@contextmanager
def export_dialog(**environment):
    with terminal(**environment) as screen:
        screen.wait_for("▸")
        screen.type("e")
        screen.wait_for("You get")
        yield screen


@pytest.fixture
def project(home, tmp_path):
    (folder := tmp_path / "café").mkdir()
    install(home, chat("claude", cwd=str(folder)), EARLIER)
    return folder


def test_quitting_at_once_prints_the_command_even_in_an_ascii_locale(project):
    with export_dialog(**ASCII) as screen:
        screen.type("yq")
        status, printed = screen.ending()
    assert status == 0 and f"cd '{project}' && claude --resume" in printed


def test_sigterm_restores_the_terminal_and_prints_what_was_written(project):
    with export_dialog() as screen:
        screen.type("y")
        screen.wait_for("Written")
        screen.process.send_signal(signal.SIGTERM)
        status, printed = screen.ending()
    assert status == 143 and "claude --resume" in printed


def test_ctrl_c_closes_the_export_dialog(project):
    with export_dialog() as screen:
        screen.type("\x03")
        status, printed = screen.ending()
    assert status == 0 and "Wrote" not in printed


@pytest.mark.parametrize("words", [["list", "--here"], ["export", "last", "--to", "codex"]], ids=" ".join)
def test_commands_take_any_project_in_an_ascii_locale(project, words):
    done = subprocess.run([*CTXLADDER, *words], cwd=project, env=os.environ | ASCII, capture_output=True, check=True)
    assert "café" in done.stdout.decode()
