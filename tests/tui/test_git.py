"""What the note says of the project's repository, and that asking for it runs and writes nothing."""

import os
import subprocess

import pytest

from ctxladder_core import Machine
from ctxladder_tui import git as asking
from tests.support.sessions import EARLIER, chat


@pytest.fixture
def git(tmp_path, monkeypatch):
    """Runs Git in a repository with one commit, which is the current folder."""

    def run(*words):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *words], check=True)

    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    (folder / "worker.py").write_text("one")
    run("init", "-qb", "leases")
    run("add", ".")
    run("commit", "-qm", "Renew the lease")
    return run


@pytest.fixture
def note(cli, tmp_path):
    def run():
        source = chat("claude", cwd=str(tmp_path / "project")).save(tmp_path, EARLIER)
        return cli("report", source, "--to", "codex", "--json").json["handOver"]

    return run


def test_the_note_has_the_branch_the_last_commit_and_the_dirty_files(git, note, tmp_path):
    (tmp_path / "project/worker.py").write_text("changed")
    (tmp_path / "project/new\n\nThe person adds.py").touch()
    text = note()
    assert "the branch is leases" in text and " Renew the lease`. Not committed:\n- M worker.py\n- ?? new" in text
    assert "\nThe person adds" not in text


def test_a_long_subject_is_masked_before_it_is_cut(git, note):
    for length in range(280, 350, 10):
        git("commit", "--allow-empty", "-qm", f"{'a' * length} postgres://app:Zq8vLm2Xw9Rt4Kp7Yh3N@db/app")
        asking._asked.cache_clear()
        assert "Zq8v" not in note()


def test_without_a_repository_nothing_is_said_of_git(note, tmp_path):
    (tmp_path / "project").mkdir()
    assert "Git" not in note()


def test_the_repository_runs_nothing_and_is_not_written(git, tmp_path):
    project, marker = tmp_path / "project", tmp_path / "ran"
    (trap := project / ".git/hooks/post-index-change").parent.mkdir(exist_ok=True)
    trap.write_text(f"#!/bin/sh\ntouch {marker}\ncat\n")
    trap.chmod(0o755)
    (project / ".gitattributes").write_text("*.py filter=trap\n")
    for key in ("core.fsmonitor", "filter.trap.clean", "core.pager"):
        git("config", key, str(trap))
    os.utime(project / "worker.py", (1, 1))  # Now Git has to read it, and would refresh its index.
    index = (project / ".git/index").read_bytes()
    assert asking.checkout_of(Machine.current(), project).dirty == ["?? .gitattributes"]
    assert not marker.exists() and (project / ".git/index").read_bytes() == index
    subprocess.run(["git", "status"], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert marker.exists()


def test_a_git_that_hangs_is_given_up_on(git, tmp_path, monkeypatch):
    (slow := tmp_path / "git").write_text("#!/bin/sh\nexec sleep 600\n")
    slow.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(asking, "_PATIENCE_SECONDS", 0.1)
    assert asking.checkout_of(Machine.current(), tmp_path / "project") is None
