"""The index of sessions saves time, and changes no answer."""

import os
import time
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest

from ctxladder_core.usecases import finding, triage
from ctxladder_core.usecases.project import locate_session
from ctxladder_core.usecases.triage import TriageTable, list_sessions
from tests.support.home import here
from tests.support.machine import install, populate, work
from tests.support.sessions import CLIENTS, NOW, RECORDERS, chat, export, story


@pytest.fixture
def index_file(home):
    return home / "cache/ctxladder/sessions"


@pytest.fixture
def sessions(home, monkeypatch):
    """Of which all but two are listed provisionally."""
    monkeypatch.setattr(triage, "LATEST", 2)
    return populate(home)


@pytest.fixture
def reads(monkeypatch):
    monkeypatch.setattr(finding, "facts_of", spy := Mock(wraps=finding.facts_of))
    return spy


def test_a_second_list_reads_nothing_and_says_the_same(sessions, reads, index_file):
    first = list_sessions(NOW)
    assert reads.call_count == len(sessions) and any(row.provisional for row in first)
    assert list_sessions(NOW) == first and reads.call_count == len(sessions)
    assert index_file.stat().st_mode & 0o077 == index_file.parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("later", "threshold"), [(timedelta(days=2), 0.8), (timedelta(0), 0.1)])
def test_verdicts_are_worked_out_on_each_run(sessions, index_file, later, threshold):
    first, kept = list_sessions(NOW), list_sessions(NOW + later, threshold)
    index_file.unlink()
    assert [row.verdict for row in first] != [row.verdict for row in kept]
    assert kept == list_sessions(NOW + later, threshold)


def test_a_session_that_was_read_whole_is_still_listed_by_its_place(sessions, index_file, monkeypatch):
    alone = list_sessions(NOW)
    index_file.unlink()
    list(TriageTable(here(), 0.8).scan(NOW))
    assert list_sessions(NOW) == alone


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"Fix", b"Fox")]
)
def test_a_damaged_index_is_ignored(sessions, index_file, damage):
    first = list_sessions(NOW)
    index_file.write_bytes(damage(index_file.read_bytes()))
    assert list_sessions(NOW) == first


def test_that_of_other_code_or_another_zone_is_ignored(sessions, reads, monkeypatch):
    list_sessions(NOW)
    monkeypatch.setattr(finding, "_code_version", list)
    list_sessions(NOW)
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    list_sessions(NOW)
    assert reads.call_count == 3 * len(sessions)


@pytest.mark.parametrize("obstacle", [Path.mkdir, os.mkfifo])
def test_an_index_that_cannot_be_read_does_no_harm(sessions, index_file, obstacle):
    index_file.parent.mkdir(parents=True)
    obstacle(index_file)
    assert len(list_sessions(NOW)) == len(sessions)


def test_a_change_is_seen_even_if_it_keeps_the_size_and_the_time(home):
    path = install(home, chat("claude"), NOW)
    list_sessions(NOW)
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(path.read_text().replace("first prompt", "other prompt"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [row.session.title for row in list_sessions(NOW)] == ["other prompt"]


def test_a_session_that_is_gone_leaves_the_index(home, index_file):
    path = install(home, story("claude"), NOW)
    install(home, work(RECORDERS["codex"], "Another", "ledger", 1), NOW)
    list_sessions(NOW)
    path.unlink()
    list_sessions(NOW)
    assert path.stem.encode() not in index_file.read_bytes()


@pytest.mark.parametrize("command", ["undo", "forget"])
def test_an_export_that_is_deleted_leaves_nothing_in_it(cli, home, index_file, command):
    exported = export(install(home, story("claude"), NOW), to="codex", budget=3_000)
    cli("list")
    assert exported.session_id.encode() in index_file.read_bytes()
    assert cli(command, exported.session_id).status == 0
    assert not any(text.encode() in index_file.read_bytes() for text in (exported.session_id, exported.title))


def test_a_path_that_is_no_unicode_is_listed_again(home):
    path = install(home, chat("claude"), NOW)
    path.parent.rename(path.parent.with_name(os.fsdecode(b"caf\xe9")))
    assert [row.verdict for row in list_sessions(NOW) + list_sessions(NOW)] == ["fine", "fine"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_folders_session_is_found_without_reading_any_other(sessions, reads, home, tmp_path, monkeypatch, client):
    own = install(home, chat(client, cwd=str(tmp_path)), NOW - timedelta(days=30))
    (inside := tmp_path / "src").mkdir()
    monkeypatch.chdir(inside)
    assert locate_session("last") == own and reads.call_count == 1


def test_a_session_is_found_in_the_folder_that_it_has_moved_to(home, tmp_path, monkeypatch):
    session = story("claude")
    session.records.append({"type": "relocated", "relocatedCwd": str(tmp_path), "sessionId": session.id})
    monkeypatch.chdir(tmp_path)
    assert install(home, session, NOW) == locate_session("last")


def test_a_move_counts_as_far_back_as_a_list_reads(home, tmp_path, monkeypatch):
    session = chat("claude")
    session.prompt("go on")
    session.records.append({"type": "relocated", "relocatedCwd": str(tmp_path), "sessionId": session.id})
    session.run("cat log", "a line\n" * 20_000)
    session.prompt("not yet answered")
    monkeypatch.chdir(tmp_path)
    assert install(home, session, NOW) == locate_session("last")


def test_a_forks_parent_is_seen_when_it_comes_back(home):
    parent, fork = work(RECORDERS["codex"], "The parent", "ledger", 1), chat("codex")
    fork.records[0]["payload"]["history_base"] = {"thread_id": parent.id}
    install(home, fork, NOW)
    assert [row.session.title for row in list_sessions(NOW)] == ["first prompt"]
    install(home, parent, NOW)
    assert "first prompt" not in [row.session.title for row in list_sessions(NOW)]
