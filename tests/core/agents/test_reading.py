"""What readers learn beside the history. A redacted copy and the head and tail of a file tell the same."""

import json
import tracemalloc
import uuid
from datetime import timedelta
from pathlib import Path

import pytest

from ctxladder_core import Kind, inspect_session, read_session, redact_session, session_snapshot
from ctxladder_core.agents.codex import branch
from ctxladder_core.agents.codex.reader import CodexReader
from ctxladder_core.agents.kit.redaction import lookalike
from ctxladder_core.conversation.activity import open_calls
from ctxladder_core.conversation.entry import LEDGER_TOOL, OWN_HAND_OVER
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.usecases.project import locate_session
from ctxladder_core.usecases.triage import list_sessions
from tests.support.damage import add_blocks
from tests.support.faults import fail
from tests.support.home import agent_here
from tests.support.sessions import CLIENTS, EARLIER, NOW, RECORDERS, chat, export, load, recorded, story, texts

every_client = pytest.mark.parametrize("client", CLIENTS)
START = "/home/dev/dispatch"


def long_chat(client):
    """Too large to be read whole for a list."""
    session = chat(client)
    session.run("make", "a line of output\n" * 5000)
    session.say("Built.")
    return session


def summary_of(path, client):
    return agent_here(client).summary(path)


def copy_of(path):
    return read_session(redact_session(path, path.with_name("copy.jsonl"))[0])


def three_ways(session, client, folder):
    """Whole, by head and tail, and redacted."""
    path = session.save(folder, EARLIER)
    return read_session(path), summary_of(path, client), copy_of(path)


def relocated(cwd):
    return {"type": "relocated", "relocatedCwd": cwd}


def worktree(path):
    return {"type": "worktree-state", "worktreeSession": path and {"worktreePath": path, "originalCwd": START}}


@pytest.mark.parametrize(
    ("records", "cwd"),
    [
        ([], START),
        ([relocated("/new")], "/new"),
        ([worktree("/tree")], "/tree"),
        ([worktree("/tree"), worktree(None)], START),
        ([relocated("/tree"), worktree("/tree"), worktree(None), relocated("/tree")], START),
        ([worktree("/tree"), relocated("/new"), worktree("/tree")], "/new"),
    ],
)
def test_claude_s_folder_follows_a_move_and_not_the_shell(tmp_path, records, cwd):
    session = long_chat("claude")
    session.records += records
    session.cwd = "/where/the/shell/went"
    session.prompt("go on")
    session.say("done")
    whole, summary, copy = three_ways(session, "claude", tmp_path)
    assert (whole.cwd, summary.cwd, len(copy.cwd), whole.findings) == (cwd, cwd, len(cwd), ())


def test_codex_s_folder_is_that_of_its_latest_turn(tmp_path):
    session = long_chat("codex")
    session.cwd = "/new"
    session.prompt("go on")
    session.say("done")
    whole, summary, copy = three_ways(session, "codex", tmp_path)
    assert (whole.cwd, summary.cwd, len(copy.cwd)) == ("/new", "/new", 4)


def mode(name):
    return lambda session: session.records.append({"type": "permission-mode", "permissionMode": name})


def answered(tool, output):
    return lambda session: session.finish(session.call(tool), output)


def attachment(name):
    return lambda session: session.add("attachment", attachment={"type": name})


def turn(sandbox, approval="on-request", **more):
    return lambda session: session.add(
        "turn_context", sandbox_policy={"type": sandbox}, approval_policy=approval, **more
    )


def applied(**settings):
    return lambda session: session.add("event_msg", type="thread_settings_applied", thread_settings=settings)


def profile(*access):
    places = ({"type": "special", "value": {"kind": kind}} for kind in ("root", "project_roots"))
    entries = [{"path": path, "access": each} for path, each in zip(places, access, strict=False)]
    return {"type": "managed", "file_system": {"type": "restricted", "entries": entries}}


@pytest.mark.parametrize(
    ("client", "steps", "expected"),
    [
        *((client, [], None) for client in CLIENTS),
        ("claude", [mode("bypassPermissions"), mode("plan")], "plan"),
        ("claude", [mode("auto")], "accept-edits"),
        ("claude", [mode("a mode of next year")], "ask"),
        ("claude", [lambda session: session.user("go", permissionMode="bypassPermissions")], "unrestricted"),
        ("claude", [mode("acceptEdits"), attachment("plan_mode")], "plan"),
        ("claude", [mode("plan"), attachment("plan_mode_exit")], "ask"),
        ("claude", [mode("plan"), answered("ExitPlanMode", "User has approved your plan. You can")], "ask"),
        ("claude", [mode("plan"), answered("ExitPlanMode", "The user doesn't want to proceed")], "plan"),
        ("claude", [mode("plan"), answered("WebFetch", "User has approved your plan. You can")], "plan"),
        ("codex", [turn("danger-full-access", "never"), turn("read-only")], "read-only"),
        ("codex", [turn("workspace-write")], "accept-edits"),
        ("codex", [turn("workspace-write", "untrusted")], "ask"),
        ("codex", [turn("danger-full-access", "never")], "unrestricted"),
        ("codex", [turn("workspace-write", collaboration_mode={"mode": "plan"}), turn("workspace-write")], "plan"),
        ("codex", [turn("workspace-write"), applied(permission_profile=profile("read"))], "read-only"),
        ("codex", [turn("read-only"), applied(permission_profile=profile("read", "write"))], "accept-edits"),
    ],
)
def test_the_latest_permissions_count(tmp_path, client, steps, expected):
    session = long_chat(client)
    session.prompt("go on")
    session.say("done")
    for step in steps:
        step(session)
    assert [each.permissions for each in three_ways(session, client, tmp_path)] == [expected] * 3


def test_codex_s_own_settings_and_branch(tmp_path):
    session = chat("codex")
    session.records[0]["payload"] |= {"git": {"branch": "main"}, "model_provider": "local"}
    session.add("session_meta", id=session.id, git={"branch": "fix/queue"})
    session.add("session_meta", id="a parent's", git={"branch": "other"})
    session.add("turn_context", multi_agent_version="v2")
    for name in ("cmp_1", "cmp_2"):
        session.compact("so far")
        session.records[-1]["payload"]["replacement_history"][-1]["id"] = name
    conversation = load(session, tmp_path)
    assert conversation.native == {"model_provider": "local", "multi_agent_version": "v2", "compaction_id": "cmp_2"}
    assert conversation.git_branch == "fix/queue"


def test_quota_windows_are_the_latest_until_they_reset(tmp_path):
    session = long_chat("codex")
    session.prompt("go on")
    session.say("done")
    soon = {"used_percent": 98, "window_minutes": 300, "resets_at": (NOW + timedelta(hours=1)).timestamp()}
    for limits in ({"primary": soon, "secondary": {"used_percent": 40, "window_minutes": 10_080}}, {"primary": None}):
        session.add("event_msg", type="token_count", rate_limits=limits)
    for conversation in three_ways(session, "codex", tmp_path):
        for hours, used in ((0, [98, 40]), (1, [40]), (200, [])):
            quota = inspect_session(conversation, now=NOW + timedelta(hours=hours)).report.quota
            assert ([window.used_percent for window in quota.windows], quota.exhausted) == (used, False)


@every_client
def test_each_prompt_has_its_time(tmp_path, client):
    conversation = load(chat(client), tmp_path)
    first, second = (entry.number for entry in conversation.entries if entry.kind is Kind.PROMPT)
    assert conversation.prompt_times.keys() == {first, second}
    assert conversation.prompt_times[first] < conversation.prompt_times[second] < EARLIER


def test_a_side_file_belongs_to_its_result(tmp_path):
    (session := chat("claude")).run("make", "<persisted-output>\nSaved to: /elsewhere/tool-results/b1.txt")
    (side := tmp_path / session.id / "tool-results" / "b1.txt").parent.mkdir(parents=True)
    side.write_text("all of it")
    conversation = load(session, tmp_path)
    assert conversation.side_files == {conversation.entries[-1].number: str(side)}


@pytest.mark.parametrize("kind", ["relocated", "frame-link", "started", "result"])
def test_bookkeeping_is_no_finding(tmp_path, kind):
    (session := chat("claude")).records.append({"type": kind})
    assert load(session, tmp_path).findings == ()


def test_a_message_of_an_unknown_role_is_not_lost_silently(tmp_path):
    (session := chat("codex")).item(type="message", role="User", content=[{"type": "input_text", "text": "Hello"}])
    assert [finding.code for finding in load(session, tmp_path).findings] == ["UNKNOWN_RECORD"]


@every_client
def test_the_tail_shows_an_open_call_and_a_refusal_anywhere_in_the_last_turn(tmp_path, client):
    session = long_chat(client)
    session.prompt("go on")
    session.start("deploy")
    for _ in range(20):
        session.run("make", "output\n" * 2000)
    fail(session, "API Error: 400 something new")
    summary = summary_of(session.save(tmp_path, EARLIER), client)
    assert [call.subject for call in open_calls(summary)] == ["deploy"] and summary.refused


def test_a_title_before_the_last_turn_is_the_list_s_too(tmp_path):
    session = long_chat("claude")
    session.name("Chosen")
    session.run("make", "output\n" * 5000)
    session.prompt("go on")
    session.records.append({"type": "ai-title", "aiTitle": "Guessed"})
    session.say("done")
    assert [each.title for each in three_ways(session, "claude", tmp_path)[:2]] == ["Chosen"] * 2


def test_a_title_has_no_tag_nor_part_of_one(tmp_path):
    session = RECORDERS["claude"]("test")
    name = "review-the-pull-request"
    session.prompt(
        f"<command-message>{name}</command-message>\n<command-name>/{name}</command-name>\n"
        "<command-args>36</command-args>"
    )
    assert load(session, tmp_path).title == f"/{name} 36"


def test_an_archived_thread_is_found_by_id_under_its_indexed_title_but_not_listed(home):
    (folder := home / ".codex/archived_sessions").mkdir(parents=True)
    path = (session := chat("codex")).save(folder, EARLIER)
    (home / ".codex/session_index.jsonl").write_text(json.dumps({"id": session.id, "thread_name": "Named"}))
    assert locate_session(session.id[:8]) == path
    assert (read_session(path).title, list_sessions()) == ("Named", [])


def test_listing_chained_forks_takes_work_in_step_with_their_number(home, monkeypatch):
    work = []
    for owner, name in ((CodexReader, "feed"), (branch, "first_line_of"), (branch, "rollouts")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, real=real, **more: work.append(1) or real(*args, **more))
    (folder := home / ".codex/sessions").mkdir(parents=True)
    parent, counts = None, {}
    for number in range(1, 61):
        session = RECORDERS["codex"](str(uuid.UUID(int=number)))
        session.records[0]["payload"]["history_base"] = parent and {"thread_id": parent}
        session.prompt(f"prompt {number}")
        session.say("done")
        path, parent = session.save(folder, EARLIER), session.id
        if number in (6, 60):
            work.clear()
            rows = list_sessions()
            counts[number] = len(work)
    assert counts[60] < 13 * counts[6]
    assert {row.session.title for row in rows} == {read_session(path).title} == {"prompt 1"}


def test_a_fork_is_summarised_under_its_own_id():
    path = recorded("codex", "h-fork")
    whole, summary = read_session(path), summary_of(path, "codex")
    assert (summary.id, summary.title, summary.readings[-1].input) == (whole.id, whole.title, whole.readings[-1].input)


@every_client
@pytest.mark.parametrize("kept", [0, 9, 60, 150, None], ids="stub of {}".format)
def test_records_that_ran_together_are_all_read(tmp_path, client, kept):
    session = chat(client)
    lines = session.lines(EARLIER)
    place = next(place for place, line in enumerate(lines) if b"second prompt" in line)
    stub = lines[place - 1].rstrip() if kept is None else lines[place][: kept + 1]
    spliced = [*lines[: place - (kept is None)], stub, *lines[place:]]
    (path := tmp_path / "spliced.jsonl").write_bytes(b"".join(spliced))
    conversation = read_session(path)
    assert texts(conversation) == texts(load(session, tmp_path))
    for each in (conversation, copy_of(path)):
        assert [finding.code for finding in each.findings] == ["SPLICED_RECORDS"]


@every_client
@pytest.mark.parametrize("to", CLIENTS)
def test_a_document_leaves_a_placeholder(tmp_path, client, to):
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0x"}
    session = chat(client)
    add_blocks(session, {"type": "document", "source": source}, {"type": "input_file", "file_data": "JVBERi0x"})
    exported = export(session.save(tmp_path, EARLIER), to=to)
    what = "a PDF" if client == "claude" else "a file"
    assert any(what in note for note in texts(read_session(exported.path), Kind.NOTE))
    assert "JVBERi0x" not in Path(exported.path).read_text()


def calls_in_codex(path):
    items = (json.loads(line).get("payload", {}) for line in Path(path).read_text().splitlines())
    return {item["name"]: item.get("arguments", item.get("input")) for item in items if "name" in item}


def test_an_input_of_one_text_stays_an_object(tmp_path):
    session = chat("claude")
    session.finish(session.call("mcp__notes__add", input="two\nlines"), "added")
    path = session.save(tmp_path, EARLIER)
    # Saved plans know the call by its bare text.
    assert session_snapshot(read_session(path)).units[-2].preview == "two\nlines"
    for source in (path, export(path).path):
        assert json.loads(calls_in_codex(export(source, to="codex").path)["mcp__notes__add"]) == {"input": "two\nlines"}


def test_a_free_text_call_comes_back_from_claude_as_it_was(tmp_path):
    session = chat("codex")
    session.reply(type="custom_tool_call", name="grammar", call_id="call_g", input="a | b")
    session.item(type="custom_tool_call_output", call_id="call_g", output="ok")
    there = export(session.save(tmp_path, EARLIER), to="claude", store=False).path
    assert calls_in_codex(export(there, to="codex").path)["grammar"] == "a | b"


@every_client
@pytest.mark.parametrize("to", CLIENTS)
def test_what_an_export_adds_reads_back_as_ours(tmp_path, client, to):
    path = Path(export(story(client).save(tmp_path, EARLIER), tmp_path / "out.jsonl", to=to, budget=5000).path)
    original = read_session(path)
    ledgers = [entry.number for entry in original.entries if entry.tool == LEDGER_TOOL]
    assert ledgers
    for conversation in (original, copy_of(path)):
        notes = [entry.kind for entry in conversation.entries if conversation.read(entry).startswith(OWN_HAND_OVER)]
        assert notes == [Kind.NOTE]
        assert [entry.number for entry in conversation.entries if entry.tool == LEDGER_TOOL] == ledgers


def test_a_hand_over_note_that_codex_copied_without_our_flag_is_no_prompt(tmp_path):
    (session := chat("codex")).prompt(f"{OWN_HAND_OVER}: this session\nwas moved.]")
    assert texts(load(session, tmp_path), Kind.PROMPT) == ["first prompt", "second prompt"]


@pytest.mark.parametrize(
    "line",
    [
        "-rw-r--r--  1 dev dev   4096 Jun  9 12:10 queue.py",
        "0000020 104 101  10   0  32 116",
        "commit 9f3a1c0be27d4 fixes 2 of them",
        "Это очередь. これは待ち行列です。대기열입니다. นี่คือคิว είναι ουρά",
    ],
)
def test_a_lookalike_weighs_what_its_text_does(line):
    text = f"{line}\n" * 20
    assert weigh(lookalike(text, b"salt")) == pytest.approx(weigh(text), rel=0.06)


def test_redacting_a_long_line_takes_a_few_copies_of_it(tmp_path):
    (session := chat("claude")).run("cat dump", "some words " * 50_000)
    path = session.save(tmp_path, EARLIER)
    redact_session(path, tmp_path / "warm.jsonl")
    tracemalloc.start()
    redact_session(path, tmp_path / "copy.jsonl")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 7 * path.stat().st_size
