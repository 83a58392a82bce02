"""`go` in a terminal: its questions, how it starts an agent, and what it does when that leaves."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time

import pytest

from ctxladder_tui.launching import was_typed_in
from tests.support.commands import CTXLADDER
from tests.support.machine import configure, put_on_the_path
from tests.support.sessions import ROOT, export
from tests.support.settings import write_files
from tests.support.work import begin, cut_off, files_in, out, work_on

pytestmark = pytest.mark.slow


class Terminal:
    def __init__(self, home, *words, parts=()):
        (home / "parts").write_text(json.dumps(parts))
        self.home, self.text, (self.ours, self.theirs) = home, "", pty.openpty()
        self.modes = termios.tcgetattr(self.theirs)
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        self.process = subprocess.Popen([*CTXLADDER, *map(str, words)], start_new_session=True, **ends)

    def shows(self, awaited, then=""):
        deadline = time.monotonic() + 60
        while awaited not in self.text:
            assert time.monotonic() < deadline, self.text
            if select.select([self.ours], [], [], 0.1)[0]:
                self.text += os.read(self.ours, 65536).decode(errors="replace")
        self.text = self.text.partition(awaited)[2]
        os.write(self.ours, then.encode())
        return self

    def ends(self):
        status = self.process.wait(60)
        assert termios.tcgetattr(self.theirs) == self.modes
        os.close(self.ours), os.close(self.theirs)
        return status

    @property
    def started(self):
        log = self.home / "started"
        return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []

    @property
    def agents(self):
        return [each["words"][0] for each in self.started]


@pytest.fixture(autouse=True)
def stand_ins(home, project, monkeypatch):
    script = f'PYTHONPATH="$PYTHONPATH:{ROOT}" exec {sys.executable} -m tests.support.stand_in_agent "${{0##*/}}" "$@"'
    put_on_the_path(home, monkeypatch, "claude", "codex", script=script)
    monkeypatch.delenv("PYDANTIC_DISABLE_PLUGINS", raising=False)


def test_the_agent_starts_in_the_project_with_the_persons_environment(home, project, monkeypatch):
    source = begin(home, project, "claude")
    (project / "src").mkdir()
    monkeypatch.chdir(project / "src")
    terminal = Terminal(home, "go", parts=["fail"]).shows("It resumes in Claude Code.").shows("claude leaves")
    assert terminal.ends() == 7
    (started,) = terminal.started
    assert started["words"][:3] == ["claude", "--resume", source.stem]
    assert started["cwd"] == started["env"]["PWD"] == str(project) and "PYDANTIC_DISABLE_PLUGINS" not in started["env"]


@pytest.mark.parametrize(("answer", "then", "agents"), [("y", "codex leaves", ["codex"]), ("", "go --wait", [])])
def test_the_first_move_to_an_agent_asks(home, project, answer, then, agents):
    begin(home, project, "claude", out)
    terminal = Terminal(home, "go").shows("Move the work there?", f"{answer}\n").shows(then)
    assert (terminal.ends(), terminal.agents, (home / ".codex").exists()) == (0, agents, bool(agents))


@pytest.mark.parametrize(("answers", "status"), [("yy", 0), ("yn", 1), ("n", 1)])
def test_open_calls_and_wider_permissions_each_take_a_yes(home, project, answers, status):
    begin(home, project, "claude", cut_off)
    write_files(project, {".claude/settings.json": '{"permissions": {"deny": ["Bash(git push *)"]}}'})
    terminal = Terminal(home, "go", "--to", "codex")
    for subject, answer in zip(("make deploy", "git push"), answers, strict=False):
        terminal.shows(subject).shows("[y/N]", f"{answer}\n")
    assert terminal.ends() == status
    assert (home / ".codex").exists() == (home / "data/ctxladder/allowed-wider").exists() == (status == 0)


def test_of_two_that_have_gone_on_it_shows_a_list_and_remembers_the_choice(home, project):
    source = begin(home, project, "claude")
    work_on(export(source, to="codex").path)
    work_on(source)
    first = Terminal(home, "go").shows("claude → codex").shows("Which one?", "9\n").shows("Which one?", "2\n")
    assert first.ends() == Terminal(home, "go").ends() == 0 and first.agents == ["codex", "codex"]


@pytest.mark.parametrize(("words", "said"), [(["--to", "pi"], "not on the PATH"), (["--dry-run"], "dry run")])
def test_nothing_is_written_for_an_agent_that_will_not_start(home, project, words, said):
    begin(home, project, "claude", out)
    terminal = Terminal(home, "go", *words)
    before = files_in(home)
    terminal.shows(said).ends()
    assert files_in(home) == before


@pytest.mark.parametrize(("key", "agents"), [("\r", ["claude", "codex"]), ("q", ["claude"])])
def test_after_an_exit_on_a_limit_one_key_moves_on(home, project, key, agents):
    configure(home, 'order = ["claude", "codex"]')
    begin(home, project, "claude")
    terminal = Terminal(home, "go", "--stay", parts=["limit"]).shows("moves to Codex").shows("Enter goes on", key)
    assert (terminal.ends(), terminal.agents) == (0, agents)


def test_auto_ends_an_agent_on_a_limit_and_mends_the_terminal(home, project):
    configure(home, 'order = ["claude", "codex"]')
    begin(home, project, "claude")
    terminal = Terminal(home, "go", "--stay", "--auto", parts=["limit hang", "limit"])
    terminal.shows("\x1b[?1049l").shows("\x1b[?25h").shows("codex leaves").shows("Enter waits", "q")
    assert (terminal.ends(), terminal.agents) == (0, ["claude", "codex"])


def test_a_signal_that_ends_us_ends_the_agent_too(home, project):
    begin(home, project, "claude")
    terminal = Terminal(home, "go", "--stay", parts=["hang"]).shows("\x1b[?25l")
    terminal.process.send_signal(signal.SIGTERM)
    assert terminal.shows("\x1b[?25h").ends() == 128 + signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.killpg(terminal.process.pid, 0)


def test_the_key_in_triage_leaves_the_screen_and_starts_the_agent(home, project):
    begin(home, project, "claude")
    terminal = Terminal(home).shows("Fix the retry", "R").shows("It resumes in Claude Code.").shows("claude leaves")
    assert (terminal.ends(), terminal.agents) == (0, ["claude"])


def test_a_key_that_the_agent_reads_is_noticed_at_once(monkeypatch):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "wb", 0) as keyboard, os.fdopen(theirs) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        for _ in range(2):
            keyboard.write(b"a draft\n")
            terminal.readline()
            assert [was_typed_in(), was_typed_in()] == [True, False]
