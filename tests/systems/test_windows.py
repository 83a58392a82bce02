"""What differs on Windows. `.ci/under-wine` runs these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ctxladder_core import Refusal, read_session
from ctxladder_core.agents.claude.permissions import as_settings
from ctxladder_core.base.machine import is_running
from ctxladder_core.base.shells import in_a_hook
from ctxladder_core.conversation.permissions import Reach, Restriction
from ctxladder_tui.programs import invocation, this_program
from tests.support import work
from tests.support.commands import CTXLADDER, spawn
from tests.support.home import here
from tests.support.machine import configure, put_on_the_path
from tests.support.screens import drive, press, session_app, shown, story_app
from tests.support.settings import write_files

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows, or Wine")

TELLS = f'"{sys.executable}" -c "import json, sys; print(json.dumps(sys.argv[1:]))" %*'


def test_no_folder_of_ours_or_of_an_agents_is_outside_the_scratch_home(home):
    machine = here()
    folders = machine.home, machine.data_folder, machine.cache_folder, machine.config_folder
    assert [folder for folder in folders if not folder.is_relative_to(home)] == []


def test_an_export_that_has_been_read_can_be_undone(cli, home, project):
    exported = cli("export", work.begin(home, project, "claude"), "--to", "codex", "--json").json
    work.work_on(exported["path"])
    held = read_session(exported["path"])
    assert cli("undo", exported["sessionId"], "--force").status == 0
    assert not Path(exported["path"]).exists()
    with pytest.raises(Refusal, match="replaced, locked or deleted"):
        [held.read(entry) for entry in held.entries]


def test_an_agent_can_replace_the_session_that_an_inspector_shows(home, project):
    path = work.begin(home, project, "claude")

    async def script(pilot):
        await press(pilot, "5")
        (draft := path.with_suffix(".tmp")).write_bytes(path.read_bytes().replace(b"retry queue", b"other thing"))
        draft.replace(path)
        await press(pilot, "p")
        assert "Fix the other thing" in shown(pilot.app)

    drive(session_app(path), script)


def test_a_pipe_gets_every_character(home, project):
    work.begin(home, project, "claude", title="队列 → naïve")
    assert "队列 → naïve" in spawn("search", "naïve").out
    assert "队列" in spawn("report", "队列.jsonl").err


def test_a_closed_pipe_is_no_failure():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*CTXLADDER, "demo", "--json"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    "word",
    [
        "plain",
        "two words",
        "",
        "a&echo>pwned",
        '--settings={"a": "b & c"}',
        "!x! ^ (y)",
        "C:\\dir\\",
        'a\\"b',
    ],
)
def test_an_agent_that_is_a_script_gets_each_argument_as_it_is(home, project, monkeypatch, word):
    put_on_the_path(home, monkeypatch, "claude", script=TELLS)
    done = subprocess.run(**invocation(["claude", word, "last"], here().environ), capture_output=True, check=True)
    assert (json.loads(done.stdout), list(project.iterdir())) == ([word, "last"], [])


@pytest.mark.parametrize("word", ["%PATH%", "a\necho b"])
def test_what_cmd_would_obey_is_refused(project, word):
    with pytest.raises(OSError, match="script for cmd"):
        invocation(["claude", word], here().environ)


def test_a_program_that_came_with_the_project_is_never_run(home, project):
    write_files(project, {"claude.cmd": "", "git.cmd": ""})
    assert (here().program("claude"), here().program("git")) == (str(home / "bin/claude.cmd"), None)


@pytest.mark.parametrize("theirs", [None, "my-line --short"])
def test_a_second_setup_changes_nothing_and_the_removal_leaves_nothing(cli, home, monkeypatch, theirs):
    put_on_the_path(home, monkeypatch, "claude", "git", script=f'echo %1 %2>>"{home / "ran"}"')
    before = {"statusLine": {"type": "command", "command": theirs}} if theirs else {}
    write_files(home, {".claude/settings.json": json.dumps(before)})
    settings = home / ".claude/settings.json"
    assert cli("setup", "--yes").status == 0
    first = settings.read_bytes()
    assert cli("setup", "--yes").status == 0
    assert (settings.read_bytes(), first.count(b"ctxladder.exe statusline")) == (first, 1)
    assert "install" in (home / "ran").read_text()
    assert cli("setup", "--remove", "--yes").status == 0
    assert json.loads(settings.read_bytes()) == before


def test_without_git_bash_a_status_line_of_the_persons_is_left_alone(cli, home, project):
    write_files(home, {".claude/settings.json": json.dumps({"statusLine": {"type": "command", "command": "mine"}})})
    assert cli("setup", "--yes").status == 0
    assert json.loads((home / ".claude/settings.json").read_bytes())["statusLine"]["command"] == "mine"


def test_the_status_lines_command_runs():
    event = {"session_id": "a", "context_window": {"used_percentage": 42, "context_window_size": 200_000}}
    command = f"{in_a_hook(str(this_program()))} statusline"
    done = subprocess.run(command, shell=True, input=json.dumps(event).encode(), capture_output=True)
    assert "42% of the window" in done.stdout.decode()


def test_gemini_gets_the_export_in_the_folder_that_it_has_for_the_project(cli, home, project):
    (folder := project.with_name("Shop")).mkdir()
    known = str(folder).lower()
    write_files(home, {".gemini/projects.json": json.dumps({"projects": {known: "shop"}})})
    write_files(home, {".gemini/tmp/shop/.project_root": known})
    exported = cli("export", work.begin(home, folder, "claude"), "--to", "gemini", "--json").json
    assert Path(exported["path"]).parent == home / ".gemini/tmp/shop/chats"
    assert Path(read_session(exported["path"]).cwd) == folder


def test_a_rule_on_files_is_passed_on_but_not_vouched_for(cli, home, project):
    write_files(project, {".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(./.env)"]}})})
    words = "export", work.begin(home, project, "claude"), "--to", "pi", "--json"
    assert cli(*words).code == "PERMISSIONS_WIDER"
    assert "env" in Path(cli(*words, "--allow-wider").json["path"]).read_text("utf-8")


def test_claudes_rules_cover_both_shells_and_every_drive():
    limits = Restriction(Reach.RUN, "git push *"), Restriction(Reach.EDIT), Restriction(Reach.READ, ".env")
    assert json.loads(as_settings(limits, Path("D:/shop")))["permissions"] == {
        "deny": ["Bash(git push *)", "PowerShell(git push *)", "Edit(//*)", "Read(//d/shop/.env)"],
        "ask": ["Bash", "PowerShell"],
    }


def test_from_inside_an_account_the_usual_one_is_started_without_its_variable(cli, home, project, monkeypatch):
    (other := home / "other").mkdir()
    configure(home, f"[accounts.claude]\nwork = '{other}'")
    work.begin(home, project, "claude")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(other))
    going = cli("go", "--json").json
    assert (going["commands"][0][0], going["env"]["CLAUDE_CONFIG_DIR"]) == ("claude", "")


def test_a_process_that_has_ended_is_not_running():
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        process.wait()
    assert (is_running(os.getpid(), ""), is_running(process.pid, "")) == (True, False)


def test_the_demo_leaves_nothing_behind(home, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    async def script(pilot):
        await press(pilot, "enter")
        assert "The work moves to Codex" in shown(pilot.app) and "cannot be named" not in shown(pilot.app)
        await press(pilot, "g", "enter")

    drive(story_app(), script).tidy_up()
    assert [*tmp_path.glob("ctxladder*"), *home.iterdir()] == []
