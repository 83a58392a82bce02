"""What an export writes, and that nothing is lost however it ends."""

import errno
import os
import resource
import subprocess
from pathlib import Path

import pytest

from ctxladder_core import (
    InputError,
    Kind,
    Options,
    Refusal,
    Store,
    export_session,
    inspect_session,
    read_session,
)
from ctxladder_core.base.line_ends import with_line_ends
from tests.support.api_rules import check_file
from tests.support.commands import CTXLADDER, spawn
from tests.support.exports import everything_recallable, references
from tests.support.sessions import CLIENTS, EARLIER, chat, export, story, texts

every_target = pytest.mark.parametrize("to", CLIENTS)


@pytest.fixture(autouse=True)
def a_persons_shell(monkeypatch):
    for name in ("CLAUDECODE", "CODEX_THREAD_ID"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def source(tmp_path):
    return story("claude").save(tmp_path, EARLIER)


def sessions_in(home):
    return [*home.glob(".claude/projects/*/*.jsonl"), *home.glob(".codex/sessions/**/rollout-*")]


@every_target
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("policy", "budget"), [("classic", 45_000), ("careful", 2_000), ("careful", 30_000)])
def test_an_export_is_valid_private_traceable_and_loses_nothing(tmp_path, home, client, to, policy, budget):
    session = story(client)
    path = session.save(tmp_path, EARLIER)
    exported = export(path, to=to, policy=policy, budget=budget)
    assert sessions_in(home) == [Path(exported.path)]
    check_file(to, Path(exported.path))
    new = read_session(exported.path)
    assert new.id == exported.session_id != session.id and new.readings == ()
    assert (new.lineage.source_id, new.title) == (session.id, exported.title)
    recallable = everything_recallable(exported.path) + Store().recall(exported.left_behind_ref)
    original = texts(read_session(path))
    path.unlink()
    assert all(text in recallable or with_line_ends(text) in recallable for text in original)
    assert all(made.stat().st_mode & 0o077 == 0 for made in home.rglob("*"))
    assert "reasoning" in [loss.what for loss in exported.context.losses]


def test_recall_is_exact_and_can_take_a_part(cli, tmp_path):
    original = "".join(f"line {number} é\x1b[2J\r\n" for number in range(1, 900)) + "no line end"
    session = chat("claude")
    session.run("cat", original)
    (reference,) = references(Path(export(session.save(tmp_path, EARLIER), budget=2000).path).read_text())
    assert cli("recall", reference).out == cli("recall", reference[:8], "--json").json["text"] == original
    assert cli("recall", reference, "--lines", "2:3").out == "line 2 é\x1b[2J\r\nline 3 é\x1b[2J\r\n"
    assert cli("recall", reference, "--grep", r"line 7\d\d", "--lines", "799:", "-n").out == "799:line 799 é\x1b[2J\r\n"


def test_recall_gives_the_lines_around_a_match_as_grep_does(cli):
    with Store().deposit("an-export") as deposit:
        reference, _ = deposit.put(f"{number}\n" for number in range(1, 31))
        deposit.commit()
    found = cli("recall", reference, "--grep", "^(1|12|14|30)$", "-C", "1", "-n").out
    assert found.split() == "1:1 2-2 -- 11-11 12:12 13-13 14:14 15-15 -- 29-29 30:30".split()  # noqa: SIM905
    assert cli("recall", reference, "--grep", "1", "-C", "-1", "--json").code == "USAGE"


def test_a_prefix_that_could_be_guessed_reaches_no_other_project(cli, tmp_path, home, monkeypatch):
    exported = export(story("claude", cwd=str(tmp_path)).save(tmp_path, EARLIER), budget=2000)
    reference = references(Path(exported.path).read_text())[0]
    for folder, statuses in ((tmp_path, [0, 0]), (home, [2, 0])):
        monkeypatch.chdir(folder)
        assert [cli("recall", reference[:digits]).status for digits in (7, 8)] == statuses
    assert cli("recall", min(Store().folder.glob("*/*.zst")).stem[:4]).status == 2


@pytest.mark.parametrize(
    ("reference", "code"),
    [
        ("0123abcd", "UNKNOWN_REF"),
        ("../../etc", "BAD_REF"),
        ("*", "BAD_REF"),
        ("aaaaaaaa", "AMBIGUOUS_REF"),
        ("aaaaaaaa1", "STORE_DAMAGED"),
    ],
)
def test_a_bad_reference(cli, reference, code):
    (folder := Store().folder / "an-export").mkdir(parents=True)
    for name in ("aaaaaaaa1", "aaaaaaaa2"):
        (folder / f"{name.ljust(64, '0')}.zst").write_bytes(b"damaged")
    result = cli("recall", reference, "--json")
    assert (result.status, result.code) == (2, code)


def test_recall_survives_another_export_and_forgetting_the_first(cli, source):
    wanted = texts(read_session(source), Kind.REPLY, Kind.RESULT)
    first = export(source, budget=30_000)
    twin = export(source, budget=30_000)
    second = export(first.path, to="codex", budget=1_500)
    assert inspect_session(read_session(second.path)).report.gate.source_epoch == 2
    assert cli("forget", first.session_id[:8], "--json").json["stillShared"] > 0
    for exported in (twin, second):
        assert all(text in everything_recallable(exported.path) for text in wanted)
        assert cli("forget", exported.path).status == 0
    assert list(Store().folder.iterdir()) == []
    assert "EARLIER_STORE_GONE" in [finding.code for finding in export(first.path).findings]


def test_no_store_stores_nothing_and_promises_nothing(cli, source, home):
    written = Path(cli("export", source, "--budget", "5k", "--no-store", "--json").json["path"]).read_text()
    assert "not stored" in written and not references(written) and not (home / "data").exists()


def test_if_the_store_cannot_be_written_no_session_is(cli, source, home):
    (home / "data").write_text("a file where the folder should be")
    result = cli("export", source, "--budget", "5k", "--json")
    assert (result.status, result.code, sessions_in(home)) == (2, "WRITE_FAILED", [])


def test_a_full_disk_leaves_nothing_behind(source, home):
    def small_files_only():
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # Or the limit cuts off a module's cached code.
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = spawn("export", source, "--budget", "60k", preexec_fn=small_files_only)
    assert result.status == 2 and result.err.count("\n") == 1
    assert [path for path in home.rglob("*") if path.is_file() and path.stat().st_size] == []


def test_a_read_only_folder_is_one_line(cli, source, tmp_path, monkeypatch):
    def refuse(path, *_, **__):  # Permissions do not stop root, as which CI may run.
        raise PermissionError(errno.EACCES, "Permission denied", path)

    monkeypatch.setattr(os, "open", refuse)
    result = cli("export", source, "--out", tmp_path / "out.jsonl", "--no-store")
    assert result.status == 2 and "out.jsonl: cannot be written: Permission denied" in result.err


def test_exports_at_once_do_not_disturb_each_other(source, tmp_path, home):
    def race(*flags):
        command = [*CTXLADDER, "export", source, "--to", "codex", "--budget", "9k", *flags]
        running = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(3)]
        return sorted(process.wait() for process in running)

    assert race() == [0, 0, 0] and race("--out", tmp_path / "one.jsonl") == [0, 2, 2]
    assert len({everything_recallable(path) for path in (*sessions_in(home), tmp_path / "one.jsonl")}) == 1
    assert len(list(Store().folder.iterdir())) == 4


def test_an_existing_file_is_never_replaced(source):
    before = source.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        export(source, source)
    assert source.read_bytes() == before


@pytest.mark.parametrize("change", ["grows", "is replaced", "is deleted", "shrinks", "is rewritten"])
def test_what_is_exported_is_what_was_previewed_or_the_operator_is_told(source, home, change):
    inspection = inspect_session(read_session(source), Options(budget=10**6))
    previewed, data = [inspection.body(entry) for entry in inspection.context.history], source.read_bytes()
    if change in ("is replaced", "is deleted"):
        source.unlink()
    if change != "is deleted":
        source.write_bytes(
            {"grows": data + b"{}\n", "shrinks": data[:900]}.get(change, data.replace(b"lease", b"LEASE"))
        )
    if change in ("shrinks", "is rewritten"):
        with pytest.raises(Refusal, match="has changed since it was read"):
            export_session(inspection)
        assert sessions_in(home) == []
    else:
        exported = export_session(inspection)
        assert texts(read_session(exported.path)) == previewed
        assert "SOURCE_CHANGED" in [finding.code for finding in exported.findings]


def test_an_open_call_is_refused_until_reconciled_and_then_closed(cli, tmp_path):
    session = chat("codex")
    session.start("make deploy")
    path = session.save(tmp_path, EARLIER)
    refused = cli("export", path)
    assert refused.status == 1 and "make deploy" in refused.err and "--reconciled" in refused.err
    written = cli("export", path, "--reconciled", "--json").json["path"]
    assert "outcome unknown, not retried" in texts(read_session(written))[-1]


@pytest.mark.parametrize("name", ["it's; rm -rf $HOME", "a\u3000b", "a\xa0b", "a\u200db", "two  spaces "])
def test_the_printed_command_goes_to_the_project(cli, tmp_path, name):
    (project := tmp_path / name).mkdir()
    printed = cli("export", chat("claude", cwd=str(project)).save(tmp_path, EARLIER)).out.split("\n")[-2]
    shell = subprocess.run(["sh", "-c", f"claude() {{ pwd; }}; {printed}"], capture_output=True)
    assert shell.stdout.decode() == f"{project}\n"


def test_a_session_larger_than_its_window_and_a_missing_project_are_findings(source):
    findings = export(source, window=100_000, budget=10**6).findings
    assert {"OVER_WINDOW", "PROJECT_MISSING"} <= {finding.code for finding in findings}
