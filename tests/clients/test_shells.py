"""What is printed for Windows, run in a real PowerShell and in bash. Both are their builds for Linux."""

import json
import shlex
import subprocess
import sys

import pytest

from ctxladder_core.base import shells

pytestmark = pytest.mark.clients

WORDS = [
    "plain", "two words", "", "it's", "‘curly’ “quotes”", "$HOME `x` $(touch pwned)", "a;b|c&d", "@all", "#no", "a,b",
    '--settings={"deny": ["Read(//c/a b/**)"]}', "--model=gpt-6.1", "-c", "a.b=c.d", "-a.b", "007", "1e3", "12kb", "*",
    "7b1e6f0a-0000", "C:\\code\\shop",
]  # fmt: skip
PWSH = ["pwsh", "-NoProfile", "-Command"]


def for_windows(monkeypatch, make, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        return make(*arguments)


def run(shell, line):
    return subprocess.run([*shell, line], capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL).stdout


def test_the_agent_gets_its_words_its_folder_and_its_variables_and_the_shell_keeps_its_own(tmp_path, monkeypatch):
    (folder := tmp_path / "it's [a] $folder").mkdir()
    monkeypatch.setenv("GONE", "kept")
    tells = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), *map(os.getenv, ('SET', 'GONE'))]))"
    commands = [["touch", "first"], [sys.executable, "-c", tells, *WORDS]]
    line = for_windows(monkeypatch, shells.shell_line, commands, str(folder), {"SET": "a 'b'", "GONE": ""})
    told, after = run(PWSH, f'{line}; "$env:SET/$env:GONE"').splitlines()
    assert (json.loads(told), after) == ([WORDS, str(folder), "a 'b'", None], "/kept")
    assert [each.name for each in folder.iterdir()] == ["first"]


@pytest.mark.parametrize(
    ("folder", "first", "goes_on"), [(".", "true", True), ("missing", "true", False), (".", "false", False)]
)
def test_nothing_runs_after_a_failure(tmp_path, monkeypatch, folder, first, goes_on):
    commands = [[first], ["touch", str(tmp_path / "ran")]]
    run(PWSH, for_windows(monkeypatch, shells.shell_line, commands, str(tmp_path / folder), {}))
    assert (tmp_path / "ran").exists() == goes_on


def test_a_session_is_copied_to_where_its_agent_looks(tmp_path, monkeypatch):
    (source := tmp_path / "it's.jsonl").write_text("session")
    place = tmp_path / "a [b]/c/d.jsonl"
    ((_, *arguments),) = for_windows(monkeypatch, shells.copying, str(source), str(place.parent), str(place))
    subprocess.run(["pwsh", *arguments], check=True, timeout=120)
    assert place.read_text() == "session"


@pytest.mark.parametrize("shell", [PWSH, ["bash", "-c"]], ids=["powershell", "bash"])
@pytest.mark.parametrize("user", ["dev", "Zoë O'Brien (work) & $co"])
def test_a_hook_runs_in_either_shell(tmp_path, monkeypatch, shell, user):
    (program := tmp_path / user / "ctxladder.exe").parent.mkdir()
    program.write_text('#!/bin/sh\necho "ran $1"\n')
    program.chmod(0o700)
    word = for_windows(monkeypatch, shells.in_a_hook, str(program).replace("/", "\\"))
    assert (run(shell, f"{word} hook"), shlex.split(word)) == ("ran hook\n", [str(program)])
