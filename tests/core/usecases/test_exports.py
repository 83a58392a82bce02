"""Listing exports, pruning their stores, and undoing them."""

import io
import json
import os
import shutil
import time
from pathlib import Path

import pytest

from ctxladder_core import Options, Store, export_session, inspect_session, read_session
from tests.support.exports import continued, everything_recallable, fork, released_export
from tests.support.opencode import insert, recorded_database, writing
from tests.support.sessions import CLIENTS, EARLIER, chat, export

every_target = pytest.mark.parametrize("to", CLIENTS)


def project(client, folder, secret):
    session = chat(client)
    session.run("cat LICENSE", "every project has this output\n" * 400)
    session.run("cat .env", f"{secret}\n" * 2000)
    session.prompt("go on")
    return session.save(folder, EARLIER)


@pytest.fixture
def source(tmp_path):
    return project("claude", tmp_path, "SECRET_OF_A")


def small(path, out=None, **options):
    return export(path, out, **{"budget": 1_500, **options})


def stores():
    return {folder.name for folder in Store().folder.glob("*")}


def test_exports_are_listed_with_their_sizes_the_latest_first(cli, source, home):
    assert cli("exports", "--json").json == {"exports": []} and not (home / "data").exists()
    first, second = small(source), small(source, to="codex")
    Path(first.path).unlink()
    rows = cli("exports", "--json").json["exports"]
    assert [(row["sessionId"], row["path"], row["target"], row["sessionExists"]) for row in rows] == [
        (second.session_id, second.path, "codex", True),
        (first.session_id, first.path, "claude", False),
    ]
    assert rows[0]["storedBytes"] == sum(path.stat().st_size for path in (Store().folder / second.session_id).iterdir())
    assert rows[0]["sourceId"] == read_session(source).id and second.session_id in cli("exports").out


@pytest.mark.parametrize(("answer", "is_pruned"), [("y\n", True), ("n\n", False), ("", False)])
def test_prune_shows_which_and_asks(cli, source, monkeypatch, answer, is_pruned):
    gone, there = small(source), small(source)
    Path(gone.path).unlink()
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    assert cli("exports", "--prune", "--json").json["pruned"] == []
    shown = cli("exports", "--prune").out.partition("[y/N]")[0]
    assert gone.session_id in shown and there.session_id not in shown
    assert stores() == ({there.session_id} if is_pruned else {there.session_id, gone.session_id})


def test_prune_takes_no_store_whose_session_may_be_elsewhere(cli, source, tmp_path, home, monkeypatch):
    released_export(home).unlink()
    for exported in (small(source, tmp_path / "out.jsonl"), small(source, to="opencode")):
        Path(exported.path).unlink()
    for to in CLIENTS:
        for keeps_lineage in (True, False):
            path = Path(small(source, to=to, budget=1_400 + keeps_lineage * 900).path)
            fork(path, keeps_lineage)
            path.unlink()
    moved = Path(small(source, budget=900).path)
    (moved.parent.parent / "another-folder").mkdir()
    moved.rename(moved.parent.parent / "another-folder" / moved.name)
    with monkeypatch.context() as patch:
        patch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "unplugged"))
        small(source)
    shutil.rmtree(tmp_path / "unplugged")
    assert cli("exports", "--prune", "--yes", "--json").json["pruned"] == [] and len(stores()) == 9


@every_target
@pytest.mark.parametrize("by", ["path", "prefix"])
@pytest.mark.parametrize("store", [True, False])
def test_undo_deletes_the_session_and_its_texts_and_nothing_else(cli, source, to, by, store):
    twin, exported = small(source, to=to), small(source, to=to, store=store)
    child = small(exported.path)
    undone = cli("undo", exported.path if by == "path" else exported.session_id[:8], "--json").json
    assert undone["sessionId"] == exported.session_id and undone["deleted"][0] == exported.path
    assert not Path(exported.path).exists() and stores() == {twin.session_id, child.session_id}
    assert "SECRET_OF_A\n" * 2000 in everything_recallable(twin.path) and everything_recallable(child.path)


@every_target
@pytest.mark.parametrize("use", [lambda path: continued(path, "go on"), fork, lambda path: fork(path, False)])
def test_undo_needs_force_once_the_export_has_been_used(cli, source, to, use):
    exported = small(source, to=to)
    use(exported.path)
    refused = cli("undo", exported.session_id, "--json")
    assert (refused.status, refused.code, stores()) == (1, "NEEDS_FORCE", {exported.session_id})
    assert cli("undo", exported.session_id, "--force").status == 0
    assert not Path(exported.path).exists() and not stores()


@pytest.mark.parametrize("which", ["export", "fork"])
def test_an_archived_session_is_not_gone(cli, source, home, which):
    exported = small(source, to="codex")
    path = continued(exported.path, "go on") if which == "export" else fork(exported.path, False)
    (archive := home / ".codex/archived_sessions").mkdir()
    path.rename(archive / path.name)
    Path(exported.path).unlink(missing_ok=True)
    assert cli("exports", "--prune", "--yes", "--json").json["pruned"] == []
    assert cli("undo", exported.session_id, "--json").code == "NEEDS_FORCE"


def test_undo_needs_force_if_the_session_may_be_elsewhere(cli, source, tmp_path):
    moved, gone = small(source, tmp_path / "out.jsonl"), small(source)
    Path(moved.path).rename(tmp_path / "renamed.jsonl")
    Path(gone.path).unlink()
    assert cli("undo", moved.session_id, "--json").code == "NEEDS_FORCE" and cli("undo", gone.session_id).status == 0
    assert cli("undo", tmp_path / "renamed.jsonl").status == 0 and not stores()


def test_undo_takes_its_title_out_of_the_index_of_codex(cli, source, home):
    ids = [small(source, to="codex").session_id for _ in range(3)]
    cli("undo", ids.pop(1))
    rows = (home / ".codex/session_index.jsonl").read_text().splitlines()
    assert [json.loads(row)["id"] for row in rows if row.strip()] == ids


def test_merely_opening_an_export_does_not_continue_it(cli, source):
    exported = small(source)
    with Path(exported.path).open("a") as file:
        print(json.dumps({"type": "custom-title", "customTitle": "new", "sessionId": exported.session_id}), file=file)
    assert cli("undo", exported.session_id).status == 0


def test_undo_never_deletes_what_we_did_not_write(cli, source, tmp_path):
    exported = small(source, out := tmp_path / "out.jsonl")
    forked = fork(small(source).path)
    shutil.copy(source, out)
    for path in (source, forked, out):
        assert cli("undo", path, "--force", "--json").code == "NOT_AN_EXPORT"
    out.write_text("my notes")
    assert cli("undo", exported.session_id, "--force").status == 0
    assert source.exists() and forked.exists() and out.exists()


def test_an_export_of_the_first_release_is_listed_and_undone(cli, home):
    path = released_export(home)
    (row,) = cli("exports", "--json").json["exports"]
    assert row["storedBytes"] > 0 and row["sessionExists"] is row["path"] is None
    assert cli("undo", path, "--json").code == "NEEDS_FORCE"  # Its source is not here.
    assert cli("undo", path, "--force").status == 0 and not path.exists() and not stores()


@pytest.mark.parametrize("keeps_lineage", [True, False])
def test_the_fork_of_an_export_of_the_first_release_is_found(cli, home, keeps_lineage):
    session = read_session(path := released_export(home))
    (folder := home / ".codex/sessions").mkdir(parents=True)
    fork(path.rename(folder / f"rollout-2026-06-09T12-00-00-{session.id}.jsonl"), keeps_lineage)
    assert cli("undo", session.id, "--json").code == "NEEDS_FORCE"


@pytest.mark.parametrize(("to", "version"), [("opencode", 2), ("opencode1", 1)])
def test_undo_prints_the_command_that_removes_an_imported_session(cli, source, home, to, version):
    exported = small(source, to=to)
    with writing(recorded_database(home, version)) as database:
        insert(database, json.loads(Path(exported.path).read_text()))
    assert f"session delete {exported.session_id}" in cli("undo", exported.session_id).out
    assert not Path(exported.path).exists() and not stores()


def test_an_edited_document_needs_force(cli, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    untouched, edited = small(source, to="markdown"), small(source, to="markdown")
    Path(edited.path).write_text("my notes")
    assert untouched.resume_command == "" and cli("undo", untouched.path, "--json").json["commands"] == []
    assert cli("undo", edited.path, "--json").code == "NEEDS_FORCE" and cli("undo", edited.path, "--force").status == 0
    assert not list(tmp_path.glob("*.md"))


@pytest.mark.parametrize("keeps_lineage", [True, False])
def test_forgetting_leaves_nothing_with_an_export_that_only_shared_a_text(cli, source, tmp_path, keeps_lineage):
    classic = {"policy": "classic", "budget": 500}
    first, unrelated = export(source, **classic), export(project("codex", tmp_path, "SECRET_OF_B"), **classic)
    later = export(fork(unrelated.path, keeps_lineage), **classic)
    secrets = {path.stem for path in Store().folder.glob("*/*.zst") if "SECRET_OF_A" in Store().recall(path.stem)}
    for exported in (first, unrelated):
        Store().forget(exported.session_id)
    assert {cli("recall", secret, "--json").code for secret in secrets} == {"UNKNOWN_REF"}
    assert "SECRET_OF_B\n" * 2000 in everything_recallable(later.path)


def test_a_forget_after_the_preview_is_a_finding(source):
    first = small(source)
    inspection = inspect_session(read_session(first.path), Options(policy="classic"))
    Store().forget(first.session_id)
    assert "EARLIER_STORE_GONE" in [finding.code for finding in export_session(inspection).findings]


def test_an_old_draft_of_an_export_that_had_no_store_is_removed(source, tmp_path):
    old, fresh = tmp_path / ".ctxladder-old.part", tmp_path / ".ctxladder-fresh.part"
    for draft, hours in ((old, 25), (fresh, 1)):
        draft.touch()
        os.utime(draft, (time.time() - hours * 3600,) * 2)
    small(source, tmp_path / "out.jsonl", store=False)
    assert (old.exists(), fresh.exists()) == (False, True)
