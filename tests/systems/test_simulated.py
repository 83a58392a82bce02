"""macOS, and what Wine does not enforce of Windows, played on Linux."""

import os
import platform
import re
import sys
import tomllib
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

import pyperclip
import pytest

from ctxladder_core.base import files
from ctxladder_core.base.paths import below, is_absolute, name_of, without_folder
from ctxladder_core.conversation.commands import TEST_COMMAND, may_write
from ctxladder_core.conversation.pipelines import pipelines_of
from tests.support import work
from tests.support.home import agent_here
from tests.support.machine import put_on_the_path
from tests.support.screens import demo_app, drive, press, shown
from tests.support.settings import claude_rules

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it plays another system")


@on_linux
@pytest.mark.parametrize("recorded", ["café", "CAFÉ", normalize("NFC", "Café")])
@pytest.mark.parametrize(("system", "is_found"), [("darwin", True), ("linux", False)])
def test_a_folder_is_the_same_in_every_spelling_that_macos_opens(cli, home, monkeypatch, recorded, system, is_found):
    (folder := home / normalize("NFD", "Café")).mkdir()
    monkeypatch.chdir(folder)
    work.begin(home, home / recorded, "claude")
    monkeypatch.setattr(sys, "platform", system)
    assert (cli("status").status == 0) is is_found
    assert bool(cli("list", "--here", "--json").json["sessions"]) is is_found
    assert ("One test fails" in cli("search", "--this-project", "fails").out) is is_found


@on_linux
def test_a_typed_folder_gets_the_spelling_that_the_agent_will_see(home, monkeypatch):
    (folder := home / "Code" / normalize("NFD", "Café")).mkdir(parents=True)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert files.as_listed(home / "code/CAFÉ") == folder


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    ("pbcopy", "is_remote", "news"),
    [
        ("> clipboard", False, "Copied."),
        ("> lost", False, "Not every"),
        ("", False, "Not every"),
        ("> clipboard", True, "Not every"),
    ],
)
def test_copying_claims_only_what_it_knows(home, monkeypatch, pbcopy, is_remote, news):
    (home / "clipboard").touch()
    put_on_the_path(home, monkeypatch, "pbpaste", script=f"/bin/cat {home}/clipboard")
    put_on_the_path(home, monkeypatch, *(["pbcopy"] if pbcopy else []), script=f"cd {home}; /bin/cat {pbcopy}")
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    for name, function in zip(("copy", "paste"), pyperclip.determine_clipboard(), strict=True):
        monkeypatch.setattr(pyperclip, name, function)
    monkeypatch.setenv("SSH_CONNECTION", "a") if is_remote else monkeypatch.delenv("SSH_CONNECTION", raising=False)

    async def script(pilot):
        await press(pilot, "4", "y")
        assert news in shown(pilot.app)

    drive(demo_app("quota-out"), script).tidy_up()
    assert (home / "clipboard").read_text().startswith("[ctxladder hand-over") is (news == "Copied.")


@pytest.mark.posix
@pytest.mark.parametrize(("system", "is_denied"), [("darwin", True), ("linux", False)])
def test_geminis_rule_on_a_file_holds_for_every_name_that_opens_it(cli, home, project, monkeypatch, system, is_denied):
    claude_rules(project, deny=["Read(./.env)"])
    source = work.begin(home, project, "claude")
    cli("export", source, "--to", "gemini")  # Libraries choose their system as they load.
    monkeypatch.setattr(sys, "platform", system)
    exported = cli("export", source, "--to", "gemini", "--json").json
    (policy,) = home.rglob(f"ctxladder/gemini/*{exported['sessionId']}*")
    denied = [rule["argsPattern"] for rule in tomllib.loads(policy.read_text())["rule"] if rule["decision"] == "deny"]
    assert [bool(re.search(denied[0], f'"file_path":"{name}"')) for name in (".env", ".ENV")] == [True, is_denied]


def test_a_denial_of_claudes_powershell_tool_is_a_denial_of_commands(cli, home, project):
    claude_rules(project, deny=["PowerShell(git push *)"])
    assert "no running `git push *`" in cli("export", work.begin(home, project, "claude"), "--to", "codex").err


def open_files():
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            yield descriptor.readlink()


@on_linux
def test_the_store_moves_and_deletes_nothing_that_it_has_open(cli, home, project, monkeypatch):
    """Windows refuses that, for a folder too."""
    moved, held = [], []

    def watching(real):
        def call(path, *arguments, **settings):
            if Path(path).is_relative_to(home / "data"):
                moved.append(Path(path).is_dir())
                held.extend(each for each in open_files() if each.is_relative_to(path) and each.name != "lock")
            return real(path, *arguments, **settings)

        return call

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, watching(getattr(os, name)))
    source = work.begin(home, project, "claude", lambda session: session.run("cat log", "row\n" * 9_000), work.fine)
    first = cli("export", source, "--to", "codex", "--budget", "1k", "--json").json
    work.work_on(first["path"])
    second = cli("export", first["path"], "--to", "claude", "--budget", "1k", "--json").json
    assert cli("search", "row").status == cli("undo", second["sessionId"]).status == 0
    Path(first["path"]).unlink()
    assert cli("exports", "--prune", "--yes").status == 0
    assert (sum(moved), held) == (4, [])


def test_a_folder_that_a_virus_scanner_holds_for_a_moment_is_renamed(tmp_path, monkeypatch):
    (folder := tmp_path / "draft").mkdir()
    refusals, rename = iter([PermissionError()] * 2), Path.rename

    def reluctantly(path, to):
        if refusal := next(refusals, None):
            raise refusal
        return rename(path, to)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(Path, "rename", reluctantly)
        files.rename_folder(folder, tmp_path / "final")
    assert [each.name for each in tmp_path.iterdir()] == ["final"]


@pytest.mark.parametrize(
    ("path", "folder", "relative"),
    [
        ("/code/shop/src/a.py", "/code/shop", "src/a.py"),
        ("C:\\code\\shop\\src\\a.py", "C:\\code\\shop", "src\\a.py"),
        ("C:/code/shop/src/a.py", "C:\\code\\shop", "src/a.py"),
        ("/code/shop2/a.py", "/code/shop", "/code/shop2/a.py"),
        ("/a.py", "/", "/a.py"),
    ],
)
def test_both_slashes_divide_a_sessions_paths(path, folder, relative):
    assert (name_of(path), is_absolute(path), below(path, folder)) == ("a.py", True, relative)
    assert without_folder(f"read {path}", folder) == f"read {relative}"


@pytest.mark.parametrize(
    ("command", "program", "read", "writes"),
    [
        ('powershell -Command "Get-Content src\\a.py"', "Get-Content", ("src\\a.py",), False),
        ("pwsh.exe -NoProfile -Command 'cat C:\\code\\a.py'", "cat", ("C:\\code\\a.py",), False),
        ('powershell.exe -Command "pytest -q"', "pytest", (), False),
        (".venv\\Scripts\\pytest.exe -q", "pytest", (), False),
        ("powershell -Command 'Set-Content a.py x'", "Set-Content", (), True),
    ],
)
def test_a_command_for_powershell_is_understood(command, program, read, writes):
    assert (pipelines_of(command), may_write(command, "")) == ([(program, read)], writes)
    assert bool(TEST_COMMAND.search(command)) is (program == "pytest")


@pytest.mark.parametrize("shell", [["C:\\Windows\\powershell.exe", "-NoProfile", "-Command"], ["pwsh", "-c"]])
def test_codexs_call_of_powershell_is_its_script_and_goes_to_no_other_shell(shell):
    words = [*shell, "pytest -q"]
    call = agent_here("codex").tools.decode("shell", {"command": words})
    assert ([action.command for action in call.actions], call.exact) == (["pytest -q"], False)
