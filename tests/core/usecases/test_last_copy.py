"""The last copy is never deleted unasked, and can still be searched."""

import ctypes
import io
import json
import os
import shlex
import uuid
from pathlib import Path

import pytest

from ctxladder_core import Kind, Store, read_session
from tests.support.commands import spawn
from tests.support.exports import codes, fork, references, released_export
from tests.support.opencode import insert, recorded_database, writing
from tests.support.sessions import CLIENTS, EARLIER, export, story, texts

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def source(project, tmp_path):
    session = story("claude", cwd=str(project))
    session.prompt("Call the release Marmalade")
    return session.save(tmp_path, EARLIER)


def refusal(cli, exported):
    result = cli("undo", exported.session_id, "--json")
    assert (result.status, result.code) == (1, "NEEDS_FORCE")
    return result.json["error"]["message"]


def cut_short(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:9]))


def fork_from_the_middle(path, forked_from=None):
    """As Codex makes one: a copy of the first turns, with a header of its own."""
    path = fork(path, keeps_lineage=False)
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    if forked_from:
        records[0]["payload"]["forked_from_id"] = forked_from
    path.write_text("".join(json.dumps(record) + "\n" for record in records[: len(records) // 2]))
    return path


@pytest.mark.parametrize("options", [{}, {"store": False}, {"to": "codex"}, {"to": "markdown"}])
@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text(""), cut_short])
def test_undo_needs_force_once_the_source_is_gone(cli, source, options, lose):
    exported = export(source, budget=3_000, **options)
    lose(source)
    assert "last copy" in refusal(cli, exported) and Path(exported.path).exists()
    assert cli("undo", exported.session_id, "--force").status == 0 and not Path(exported.path).exists()


def test_a_source_in_a_database_is_looked_for_there(cli, source, home):
    imported = export(source, to="opencode1")
    with writing(database := recorded_database(home, 1)) as connection:
        insert(connection, json.loads(Path(imported.path).read_text()))
    first, second = (export(database / imported.session_id, to="claude") for _ in range(2))
    assert cli("undo", first.session_id).status == 0
    with writing(database) as connection:
        connection.execute("DELETE FROM session WHERE id = ?", (imported.session_id,))
    Path(imported.path).unlink()
    assert "last copy" in refusal(cli, second)


@pytest.mark.parametrize("command", ["undo", "forget"])
def test_a_source_that_is_an_export_has_to_be_whole(cli, source, command):
    first = export(source, to="codex", budget=3_000)
    second = export(first.path, to="claude", budget=3_000)
    assert cli(command, first.session_id).status == 0
    assert "last copy" in refusal(cli, second)


@pytest.mark.parametrize("to", CLIENTS)
def test_a_living_placeholder_keeps_its_text(cli, source, to):
    exported = export(source, to=to, budget=3_000)
    forked = fork_from_the_middle(exported.path)
    assert references(forked.read_text()) and read_session(forked).id in refusal(cli, exported)
    Path(exported.path).unlink()
    assert cli("exports", "--prune", "--yes", "--json").json["pruned"] == []
    forked.unlink()
    assert cli("exports", "--prune", "--yes", "--json").json["pruned"] == [exported.session_id]


def test_a_fork_belongs_to_the_export_that_its_header_leads_to(cli, source):
    exported, twin = (export(source, to="codex", budget=3_000) for _ in range(2))
    whole = fork(exported.path, keeps_lineage=False)
    whole.write_text(whole.read_text().replace('"cwd"', f'"forked_from_id": "{exported.session_id}", "cwd"', 1))
    assert cli("undo", twin.session_id).status == 0
    restored = export(fork_from_the_middle(whole, read_session(whole).id), budget=10**6)
    prompts, wanted = (texts(read_session(path), Kind.PROMPT) for path in (restored.path, source))
    assert "RESTORED" in codes(restored) and 1 < len(prompts) < len(wanted) and prompts == wanted[: len(prompts)]


def test_a_header_that_leads_nowhere_or_in_a_circle_does_no_harm(source):
    path = fork_from_the_middle(export(source, to="codex").path, lost := str(uuid.uuid4()))
    assert read_session(path).forked_from() == (lost,)
    path.write_text(path.read_text().replace(lost, own := read_session(path).id))
    assert read_session(path).forked_from() == (own,)


@pytest.mark.parametrize("to", ["claude", "codex", "markdown"])
@pytest.mark.parametrize("budget", [3_000, 10**6])
def test_an_export_is_searched_when_both_sessions_are_gone(cli, source, home, monkeypatch, to, budget):
    output = texts(read_session(source), Kind.RESULT)[0].splitlines()[0]
    exported = export(source, to=to, budget=budget)
    source.unlink()
    Path(exported.path).unlink()
    for scope in ([], ["--this-project"], ["--this-project", "--in", exported.session_id[:8]], ["--in", exported.path]):
        for query in ("Call the release Marmalade", output):
            matches = cli("search", *scope, "--json", "--", query).json["matches"]
            assert matches[0]["sessionId"] == exported.session_id
            assert query.strip() in cli(*shlex.split(matches[0]["command"])[1:]).out
    monkeypatch.chdir(home)
    assert cli("search", "Marmalade", "--json").json["matches"] == []
    assert cli("search", "--this-project", "--in", exported.session_id, "x", "--json").code == "OTHER_PROJECT"
    assert cli("search", "--in", exported.session_id, "Marmalade", "--json").json["matches"]


def test_a_store_of_the_first_release_is_searched_by_its_id(cli, home):
    session = read_session(path := released_export(home))
    path.unlink()
    assert cli("search", "--in", session.id, "the", "--json").json["matches"]


def test_prune_says_which_store_is_the_last_copy(cli, source, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    Path(export(source).path).unlink()
    assert "last copy" not in cli("exports", "--prune").out
    source.unlink()
    assert "last copy" in cli("exports", "--prune").out


def bound_by_permissions():
    """Root may write anywhere, until it gives up CAP_DAC_OVERRIDE."""
    capbset_drop, dac_override = 24, 1
    assert os.geteuid() or ctypes.CDLL(None).prctl(capbset_drop, dac_override, 0, 0, 0) == 0


@pytest.mark.posix
def test_commands_that_only_read_work_on_a_read_only_store(source):
    exported = export(source, to="codex", budget=3_000)
    reference, root = references(Path(exported.path).read_text())[0], Store().folder.parent
    for path in (*root.rglob("*"), root):
        path.chmod(0o500 if path.is_dir() else 0o400)

    def run(*words):
        return spawn(*words, "--json", preexec_fn=bound_by_permissions)

    assert run("forget", exported.session_id).code == "WRITE_FAILED"
    assert [row["sessionId"] for row in run("exports").json["exports"]] == [exported.session_id]
    assert run("exports", "--prune").json["prunable"] == []
    assert run("recall", reference).json["text"] == run("reveal", reference).json["text"]
    assert run("search", "Marmalade").json["matches"] and run("report", exported.path, "--budget", "90k").status == 0
