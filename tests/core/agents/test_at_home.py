"""What a session keeps when it stays with its agent: its plan, its tasks and its PDFs."""

import base64
import json
import zlib
from pathlib import Path

import pytest

from ctxladder_core import CtxladderError, Kind, Options, inspect_session, read_session
from ctxladder_core.usecases.exports import undo_export
from tests.support import gemini
from tests.support.exports import codes
from tests.support.faults import fail
from tests.support.home import here
from tests.support.sessions import EARLIER, chat, export, story, texts
from tests.support.settings import write_files
from tests.support.speakers import pdf, planned, read_pdf


def files_in(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def plan_of(exported, folder):
    return folder / f"{json.loads(Path(exported.path).read_text().splitlines()[0])['slug']}.md"


@pytest.mark.parametrize("in_project", [False, True])
@pytest.mark.parametrize("out", [None, "out.jsonl"])
def test_an_export_has_private_copies_of_the_plan_and_tasks_until_it_is_undone(home, tmp_path, out, in_project):
    config, plans = home / ".claude", tmp_path / "plans" if in_project else home / ".claude/plans"
    if in_project:
        write_files(tmp_path, {".claude/settings.json": '{"plansDirectory": "plans"}'})
    source = planned(config, tmp_path, plans=plans)
    before = files_in(config, tmp_path)
    first = export(source, out and tmp_path / out)
    plan_of(first, plans).write_text("# Revised")
    second = export(first.path)
    undo_export(first.session_id, here())
    tasks = config / "tasks" / second.session_id
    assert plan_of(second, plans).read_text() == "# Revised" and (tasks / ".highwatermark").read_text() == "4"
    assert {path.stat().st_mode & 0o777 for path in (plan_of(second, plans), tasks / "1.json")} == {0o600}
    undo_export(second.session_id, here(), force=True)
    assert files_in(config, tmp_path) == before


def test_another_accounts_plan_and_tasks_come_along(home, tmp_path):
    exported = export(planned(home / "other", tmp_path))
    assert "north bed" in plan_of(exported, home / ".claude/plans").read_text()
    assert (home / ".claude/tasks" / exported.session_id / "1.json").exists()


@pytest.mark.parametrize("slug", ["../private", "link", "nul\0", "x" * 5000], ids=lambda slug: slug[:10])
def test_a_transcript_cannot_name_a_file_outside_the_plans(home, tmp_path, slug):
    source = planned(config := home / ".claude", tmp_path, slug)
    (config / "private.md").write_text("PRIVATE")
    (config / "plans/link.md").symlink_to(config / "private.md")
    export(source)
    assert sorted(path.name for path in (config / "plans").iterdir()) == ["brave-otter.md", "link.md"]


def test_an_export_that_fails_leaves_no_copies(home, tmp_path):
    source = planned(config := home / "other", tmp_path)
    write_files(home, {".claude/tasks": "a file, in the folder's place"})
    before = files_in(config, home / ".claude")
    with pytest.raises(CtxladderError, match="cannot be written"):
        export(source)
    assert files_in(config, home / ".claude") == before


def packed(pages):
    """A PDF whose objects are compressed."""
    objects = zlib.compress(b"<</Type/Pages>>" + b"<</Type/Page>>" * pages)
    return base64.b64encode(b"%%PDF-1.5\n1 0 obj<</Type/ObjStm>>stream\n%b\nendstream\n%%%%EOF\n" % objects).decode()


@pytest.mark.parametrize("make", [pdf, packed])
def test_a_pdf_stays_at_home_and_is_counted_by_its_pages(tmp_path, make):
    source = read_pdf(chat("claude"), data := make(3)).save(tmp_path, EARLIER)
    exported = export(export(source).path)
    assert data in Path(exported.path).read_text() and "DOCUMENT_LEFT_OUT" not in codes(exported)
    assert 9000 < inspect_session(read_session(source), Options()).context.tokens_after < 10_000


@pytest.mark.parametrize(
    ("data", "to"), [(pdf(1), "codex"), (packed(101), "claude"), (pdf(1)[:400], "claude")], ids=["away", "long", "cut"]
)
def test_a_pdf_that_the_target_cannot_take_leaves_a_placeholder(tmp_path, data, to):
    exported = export(read_pdf(chat("claude"), data).save(tmp_path, EARLIER), to=to)
    written = Path(exported.path).read_text()
    assert data not in written and "left out a PDF" in written and "DOCUMENT_LEFT_OUT" in codes(exported)


def test_a_pdf_over_the_budget_goes_and_comes_back_with_more_room(tmp_path):
    session, source = story("claude", slice(2)), {"media_type": "application/pdf", "data": (data := pdf(8))}
    session.user([{"type": "document", "source": source}, {"type": "text", "text": "Read this."}])
    small = export(session.save(tmp_path, EARLIER), budget=10_000)
    assert data not in Path(small.path).read_text()
    assert data in Path(export(small.path, budget=90_000).path).read_text()


@pytest.mark.parametrize("policy", ["careful", "classic"])
def test_a_pdf_in_the_last_turn_gives_way_to_the_budget(tmp_path, policy):
    source = read_pdf(chat("claude"), data := pdf(8)).save(tmp_path, EARLIER)
    small, large = (Path(export(source, policy=policy, budget=size).path).read_text() for size in (9000, 40_000))
    assert data in large and data not in small and " a PDF" in small


def test_a_pdf_that_the_server_refused_is_left_out(tmp_path):
    fail(session := read_pdf(chat("claude"), data := pdf(1)), "API Error: 400 The PDF specified was not valid")
    written = Path(export(session.save(tmp_path, EARLIER)).path).read_text()
    assert data not in written and "left out a PDF" in written


def test_gemini_keeps_its_pdf(tmp_path):
    session = gemini.Session()
    session.message("user", [{"text": "read it"}, {"inlineData": {"mimeType": "application/pdf", "data": pdf(1)}}])
    source = session.save(tmp_path)
    assert texts(read_session(export(source).path), Kind.OPAQUE) == texts(read_session(source), Kind.OPAQUE) != []
