import os
import sys
import time
from random import Random
from types import SimpleNamespace

import pyperclip
import pytest
from hypothesis import HealthCheck, settings

from tests.support.home import SETTINGS_PREFIXES, scratch_home

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has a home of its own, and the same time zone and colours on every machine."""
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(SETTINGS_PREFIXES)]:
        monkeypatch.delenv(name)
    for name, value in scratch_home(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.delenv("CTXLADDER_THEME", raising=False)
    if hasattr(time, "tzset"):  # Windows reads the variable only as a process starts.
        time.tzset()
    return folder


@pytest.fixture(autouse=True)
def _seeded_redaction(monkeypatch):
    """Random stand-ins spell a short word now and then, which a test would take for a leak."""
    monkeypatch.setattr("ctxladder_core.agents.kit.redaction.secrets", SimpleNamespace(token_bytes=Random(0).randbytes))


@pytest.fixture(autouse=True)
def _no_clipboard(monkeypatch):
    """No test may overwrite what the developer has copied."""

    def refuse(text):
        raise pyperclip.PyperclipException

    monkeypatch.setattr(pyperclip, "copy", refuse)


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("it needs a POSIX system")


@pytest.fixture
def project(home, monkeypatch):
    """The current folder, on a machine that has Claude Code and Codex."""
    from tests.support.machine import put_on_the_path

    (folder := home / "work/dispatch").mkdir(parents=True)
    monkeypatch.chdir(folder)
    put_on_the_path(home, monkeypatch, "claude", "codex")
    return folder


@pytest.fixture
def cli(capsysbinary):
    """Run a command in this process."""
    from ctxladder_tui.cli import main
    from tests.support.commands import Result

    def run(*words):
        status = main([str(word) for word in words])
        out, err = capsysbinary.readouterr()
        return Result(status, out.decode(), err.decode())

    return run
