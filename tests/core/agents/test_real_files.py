"""Files as the agents really leave them, which a simpler reader gets wrong."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from ctxladder_core import Kind, Options, inspect_session, read_session
from ctxladder_core.conversation.work import work_state
from tests.support import gemini, opencode, pi
from tests.support.faults import FAULTY, OTHER_BRANCH, fail, report_after
from tests.support.sessions import EARLIER, FIXTURES, chat, export, recorded, texts


def codes(report):
    return {finding.code for finding in report.findings}


def written(path, **options):
    return Path(export(path, **options).path).read_text()


@pytest.mark.parametrize(
    ("case", "gone"), [("fresh", "Second: run"), ("handles", "Second: run"), ("mid_turn", "First: fix")]
)
def test_what_a_plugin_has_compacted_away_stays_away(case, gone):
    path = recorded("claude", f"l_plugin_compact_{case}")
    report, exported = report_after(path), read_session(export(path).path)
    assert (report.verdict, report.context.kind, codes(report)) == ("fine", "existing-compaction", set())
    assert not any(text.startswith(("NOTE:", gone)) for text in texts(exported, Kind.PROMPT))
    prompts = [entry.digest for entry in read_session(path).entries if entry.kind is Kind.PROMPT]
    assert len(prompts) == len(set(prompts))


def test_a_blank_summary_gives_way_to_the_history_behind_it():
    assert "STRIPPED_COMPACTION" in codes(report_after(FAULTY["empty-summary"]))
    assert "The north bed is too chalky for pears." in written(FAULTY["empty-summary"])


def test_a_signal_of_zero_is_no_failure():
    assert not any(entry.failed for entry in read_session(FAULTY["signal-zero"]).entries)
    assert "The last tests run passed" in written(FAULTY["signal-zero"], to="codex")


def listed(cli, *words):
    return [row["session"] for row in cli("list", "--json", *words).json["sessions"]]


def test_an_empty_file_that_a_resume_left_does_not_hide_the_session(cli, home):
    chats = shutil.copytree(FIXTURES / "faults/resume-stub", home / ".gemini/tmp/pantry/chats")
    context = {"id": "1", "type": "user", "content": [{"text": "<session_context>\nA folder.\n</session_context>"}]}
    stub = max(chats.iterdir()).read_text()
    (chats / "session-2026-12-27T11-00-6513270e.jsonl").write_text(f"{stub}{json.dumps(context)}\n")
    assert [Path(session["path"]).name for session in listed(cli)] == ["session-2026-12-27T09-00-6513270e.jsonl"]
    assert cli("report", "6513270e", "--json").json["history"]["turns"] == 2


def gemini_chat(prompt, **header):
    session = gemini.Session(**header)
    session.prompt(prompt)
    session.reply("first answer")
    return session


def test_two_conversations_of_one_id_are_both_listed(cli, home):
    first = gemini_chat("Plant the hedge").save(chats := home / ".gemini/tmp/shop/chats")
    first = first.rename(chats / "session-2026-06-08T12-00-s1.jsonl")
    second = gemini_chat("Paint the shed").save(chats)
    for _ in ("read", "from the index"):
        assert {session["title"] for session in listed(cli)} == {"Plant the hedge", "Paint the shed"}
    assert all(str(path) in cli("status", "s1").err for path in (first, second))


@pytest.mark.parametrize("inside", [".gemini/tmp", ".cache/.gemini/tmp"])
def test_a_folder_that_is_named_by_a_hash_is_found_from_its_project(cli, home, tmp_path, monkeypatch, inside):
    hashed = hashlib.sha256(str(tmp_path).encode()).hexdigest()
    gemini_chat("Plant the hedge", projectHash=hashed).save(home / inside / hashed / "chats")
    assert [session["cwd"] for session in listed(cli)] == [""]
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    assert cli("status", "--json").json["session"]["cwd"] == str(tmp_path)


def test_the_files_that_a_session_read_show_which_project_a_hash_stands_for(tmp_path):
    session = gemini_chat("Plant the hedge", projectHash=hashlib.sha256(b"/work/garden").hexdigest())
    session.reply("", toolCalls=[{"id": "c", "name": "read_file", "args": {"file_path": "/work/garden/src/a.py"}}])
    assert read_session(session.save(tmp_path)).cwd == "/work/garden"


@pytest.mark.parametrize("beside_the_usual", [False, True])
def test_the_database_of_any_channel_is_read(cli, home, beside_the_usual):
    usual = opencode.recorded_database(home, 2) if beside_the_usual else opencode.database_in(home)
    before = len(listed(cli))
    usual.parent.mkdir(parents=True, exist_ok=True)
    with opencode.writing(usual.with_name("opencode-stable.db")) as database:
        database.executescript((FIXTURES / "faults/opencode-stable.db.sql").read_text())
    assert len(listed(cli)) == before + 1 and len(listed(cli, "Sowing plan")) == 1


def test_pis_ids_for_openai_are_no_fault(tmp_path):
    session = pi.Session()
    session.prompt("first prompt")
    session.reply({"type": "toolCall", "id": "call_1|fc_2", "name": "bash", "arguments": {"command": "ls"}})
    session.message("toolResult", toolCallId="call_1|fc_2", content="a.py")
    session.reply("first answer")
    assert codes(report_after(session.save(tmp_path))) <= {"WINDOW_ASSUMED"}


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("line", [0, 1, 2])
def test_two_records_on_one_line_are_both_read(tmp_path, version, line):
    session = pi.Session(version=version)
    for turn in ("first", "second"):
        session.prompt(f"{turn} prompt")
        session.reply(f"{turn} answer")
    for record in session.records[1:] if version == 1 else ():
        del record["id"], record["parentId"]
    clean = read_session(path := session.save(tmp_path))
    expected, lines = texts(clean), path.read_text().splitlines(keepends=True)
    (path := tmp_path / "spliced.jsonl").write_text("".join([*lines[:line], lines[line].strip(), *lines[line + 1 :]]))
    spliced = read_session(path)
    assert (texts(spliced), spliced.id, spliced.cwd) == (expected, clean.id, clean.cwd)


def test_a_failure_voids_only_its_own_call_of_those_that_share_an_id(tmp_path):
    session = pi.Session()
    session.prompt("first prompt")
    for name, failed in (("a.py", False), ("b.py", True), ("c.py", False)):
        session.reply({"type": "toolCall", "id": "call_0", "name": "write", "arguments": {"path": name, "content": ""}})
        session.message("toolResult", toolCallId="call_0", content="written", isError=failed)
    assert work_state(read_session(session.save(tmp_path))).changed_files == ("c.py", "a.py")


def test_a_long_name_is_cut_only_where_it_would_be_refused(tmp_path):
    session, name = chat("claude"), "mcp__plugin_" + "long_" * 15 + "_search"
    session.finish(session.call(name, query="pears"), "none")
    session.say("The last answer.")
    assert name in written(path := session.save(tmp_path, EARLIER)) and name not in written(path, to="codex")
    fail(session, "API Error: 400 messages.5.content.0.tool_use.name: String should have at most 64 characters")
    assert f'"name":"{name}"' not in written(session.save(tmp_path, EARLIER))


@pytest.mark.parametrize("to", ["claude", "pi", "markdown", "codex"])
def test_an_encrypted_message_to_a_subagent_stays_with_its_server(tmp_path, monkeypatch, to):
    monkeypatch.chdir(tmp_path)
    session, ciphertext = chat("codex"), "gAAAAAB" + "x1_Y-" * 40 + "=="
    session.finish(session.call("spawn_agent", task_name="survey", message=ciphertext), "started")
    session.say("The last answer.")
    exported = export(session.save(tmp_path, EARLIER), to=to)
    text = Path(exported.path).read_text()
    assert "survey" in text and ("gAAAA" in text) == (to == "codex")
    assert any("encrypted" in loss.what for loss in exported.context.losses) == (to != "codex")


@pytest.mark.parametrize(("model", "version"), [(None, "v2"), ("gpt-5.6-luna", "v1"), ("gpt-5.5", None)])
def test_a_new_thread_in_codex_has_the_subagent_tools_of_its_model(tmp_path, model, version):
    header = written(chat("claude").save(tmp_path, EARLIER), to="codex", model=model).partition("\n")[0]
    assert json.loads(header)["payload"].get("multi_agent_version") == version


def test_the_leaf_in_the_options_is_the_branch_that_is_inspected():
    conversation = read_session(FAULTY["stale-branch"])
    inspected = inspect_session(conversation, Options(leaf=conversation.longer_branch.leaf)).conversation
    assert OTHER_BRANCH[-1] in texts(inspected) and OTHER_BRANCH[-1] not in texts(conversation)
