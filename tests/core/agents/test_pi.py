"""Pi as a source and as a target. `tests/contract` has what every agent promises."""

import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxladder_core import Kind, Options, export_session, inspect_session, read_session, redact_session
from ctxladder_core.agents.kit.tools import toolbox_of
from ctxladder_core.agents.pi.tools import READING, USUAL, PiTools
from ctxladder_core.conversation.calls import Call, Edit, Output, Read, Replacement, Search, Shell, Write
from ctxladder_core.conversation.model import Ending, Objection
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.usecases.project import locate_session
from tests.support.exports import codes
from tests.support.home import agent_here
from tests.support.mutations import exercise, mutations
from tests.support.pi import RECORDED, Session, configure, history_in
from tests.support.sent import as_sent
from tests.support.sessions import NOW, SAMPLES, chat, export, load, png, texts, write_json


def read(session, folder, **options):
    return read_session(session.save(folder), **options)


def two_turns():
    session = Session()
    for turn in ("first", "second"):
        session.prompt(f"{turn} prompt")
        session.run(f"echo {turn}", f"{turn} output")
        session.reply(f"{turn} answer")
    return session


@pytest.mark.parametrize("path", [*SAMPLES["pi"], RECORDED / "written/minimal.jsonl"], ids=lambda path: path.stem)
def test_the_history_is_what_the_client_sent(path):
    name = path.stem if path in SAMPLES["pi"] else f"written-{path.stem}"
    conversation = read_session(path)
    request = json.loads((RECORDED / f"requests/{name}.json").read_bytes())
    assert [*as_sent(conversation), "PROBE-RESUME"] == history_in(request) and not conversation.findings


def test_a_recorded_session_gives_its_model_folder_usage_and_failures():
    conversation = read_session(RECORDED / "sessions/a-tools.jsonl")
    assert (conversation.model, conversation.cwd, conversation.permissions) == ("mock/mock-model", "/tmp/shop", None)
    assert [reading.input for reading in conversation.readings] == [1000, 1200, 1400, 1600, 1800]
    assert [entry.failed for entry in conversation.entries if entry.kind is Kind.RESULT] == [False] * 4 + [True]
    assert conversation.ending is Ending.FINISHED and len(conversation.prompt_times) == 1


@pytest.mark.parametrize(
    ("error", "is_out", "objection"),
    [
        ('429 {"error":{"type":"rate_limit_error","message":"usage limit reached"}}', True, None),
        ("You have hit your ChatGPT usage limit (plus plan). Try again in ~90 min.", True, None),
        ("429 Rate limit reached for tokens per min (TPM)", False, None),
        ('400 {"error":{"message":"prompt is too long: 201000 tokens > 200000 maximum"}}', False, Objection.TOO_LONG),
    ],
)
def test_an_error_holds_until_the_next_reply_and_through_redaction(tmp_path, error, is_out, objection):
    session = two_turns()
    session.prompt("third prompt")
    session.add("context_edit", targetId=session.fail(error), replacement=None)
    (copy,) = redact_session(path := session.save(tmp_path), tmp_path / "copy.jsonl")
    for stuck in map(read_session, (path, copy)):
        assert (bool(stuck.limit), stuck.refused and stuck.refused.objection) == (is_out, objection)
        assert stuck.ending is Ending.STOPPED
    session.reply("back")
    going = read(session, tmp_path)
    assert (going.limit, going.refused) == (None, None)


def test_the_last_record_chooses_the_branch_and_a_leaf_another(tmp_path):
    session = two_turns()
    session.prompt("third prompt")
    other = session.reply("third answer")
    session.add("branch_summary", summary="a dead end", parentId="4")
    live = read(session, tmp_path)
    assert texts(live, Kind.PROMPT) == ["first prompt"] and "a dead end" in texts(live, Kind.NOTE)[0]
    assert f"--leaf {other}" in live.findings[0].message
    assert texts(read(session, tmp_path, leaf=other))[-1] == "third answer"


def test_the_latest_edit_is_what_is_sent_and_figures_from_before_it_are_stale(tmp_path):
    session = two_turns()
    numbers = [entry.number for entry in read(session, tmp_path).entries]
    for text in ("cleared once", "cleared"):
        session.add("context_edit", targetId="3", replacement={"content": text})
    session.add("context_edit", targetId="5", replacement={"content": [{"type": "text", "text": "reworded"}]})
    session.add("context_edit", targetId="8", replacement=None)
    edited = read(session, tmp_path)
    assert texts(edited, Kind.RESULT, Kind.PROMPT) == ["first prompt", "cleared", "reworded", "second output"]
    assert [entry.number for entry in edited.entries] == numbers[:-1]
    assert edited.entries[2].call_id == edited.entries[1].call_id
    assert [reading.line for reading in edited.readings] == [3]


@pytest.mark.parametrize(("kept", "prompts"), [("5", ["second prompt"]), ("9", []), ("gone", [])])
def test_a_compaction_keeps_from_the_record_that_it_names(tmp_path, kept, prompts):
    session = two_turns()
    session.add("compaction", summary="so far", firstKeptEntryId=kept)
    compacted = read(session, tmp_path)
    assert texts(compacted, Kind.PROMPT) == prompts and "so far" in texts(compacted)[0]
    assert len(compacted.entries) == 8


def test_version_1_is_a_list_whose_compaction_counts_records(tmp_path):
    session = two_turns()
    session.add("compaction", summary="so far", firstKeptEntryIndex=5)
    del session.records[0]["version"]
    for record in session.records[1:]:
        del record["id"], record["parentId"]
    old = read(session, tmp_path)
    assert texts(old, Kind.PROMPT) == ["second prompt"] and not old.findings


@pytest.mark.parametrize(
    ("code", "damage"),
    [
        ("UNKNOWN_VERSION", lambda records: records[0].update(version=4)),
        ("BROKEN_CHAIN", lambda records: records[5].update(parentId="gone")),
        ("BROKEN_CHAIN", lambda records: records.append({"type": "label"})),
        ("PARENT_CYCLE", lambda records: records[5].update(parentId="7")),
        ("DUPLICATE_RECORD", lambda records: records.insert(3, records[2])),
        ("UNKNOWN_RECORD", lambda records: records.append({"type": "new", "id": "9", "parentId": "8"})),
        ("UNKNOWN_BLOCK", lambda records: records[4]["message"]["content"].append({"type": "new"})),
        ("UNEXPECTED_FIELD", lambda records: records[4]["message"].update(usage=[])),
    ],
)
def test_damage_gives_a_finding_and_loses_nothing(tmp_path, code, damage):
    session = two_turns()
    whole = as_sent(read(session, tmp_path))
    damage(session.records)
    damaged = read(session, tmp_path)
    assert codes(damaged) == [code] and as_sent(damaged) == whole


@given(st.sampled_from([path.read_bytes() for path in SAMPLES["pi"]]).flatmap(mutations))
def test_random_damage_never_crashes(tmp_path_factory, data):
    exercise(data, tmp_path_factory.mktemp("damaged"))


def test_only_what_the_person_typed_is_a_prompt(tmp_path):
    session = Session()
    session.prompt("typed")
    session.message("bashExecution", command="ls", output="a", exitCode=2)
    session.message("bashExecution", command="cat .env", output="private", excludeFromContext=True)
    session.add("custom_message", customType="hint", content="from an extension")
    session.add("custom", customType="state", data=[1])
    session.reply("half a", stopReason="aborted")
    conversation = read(session, tmp_path)
    assert [entry.kind.value for entry in conversation.entries] == ["prompt", "note", "opaque", "note", "opaque"]
    assert texts(conversation)[1] == "Ran `ls`\n```\na\n```\n\nCommand exited with code 2"


def test_only_the_clients_own_file_is_a_side_file(tmp_path):
    session = Session()
    for name in ("pi-bash-1.log", "id_rsa"):
        (tmp_path / name).write_text("all of it")
        session.run("make", "the end", details={"fullOutputPath": str(tmp_path / name)})
    assert list(read(session, tmp_path).side_files.values()) == [str(tmp_path / "pi-bash-1.log")]


def test_the_head_and_tail_say_what_the_whole_file_does(tmp_path):
    session = two_turns()
    for turn in range(40):
        if turn == 35:
            session.add("session_info", name="The title")
        session.prompt(f"turn {turn}")
        session.run("make", "x" * 5000)
    session.fail("insufficient_quota")
    whole, summary = read(session, tmp_path), agent_here("pi").summary(session.save(tmp_path))
    assert len(summary.entries) < len(whole.entries) / 10 and summary.limit and summary.title == "The title"
    assert [getattr(summary, name) == getattr(whole, name) for name in ("id", "cwd", "model", "ending")] == [True] * 4


@pytest.mark.parametrize("chosen_by", [None, "setting", "variable"])
def test_an_export_goes_where_the_client_looks_and_is_found_by_its_id(home, tmp_path, monkeypatch, chosen_by):
    configure(home, sessionDir="~/by setting" if chosen_by else None)
    if chosen_by == "variable":
        monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(home / "by variable"))
    exported = export(two_turns().save(tmp_path), cwd="/")
    folder = home / f"by {chosen_by}" if chosen_by else home / ".pi/agent/sessions/----"
    assert locate_session(exported.session_id) == Path(exported.path) and Path(exported.path).parent == folder
    assert exported.resume_command == f"cd / && pi --session {exported.session_id} --model mock/large"


@pytest.mark.parametrize(
    ("named", "model", "window"),
    [
        (None, "mock/large", 200_000),
        ("mock/small", "mock/small", 60_000),
        ("small", "small", 60_000),
        ("anthropic/claude-sonnet-4-5", "anthropic/claude-sonnet-4-5", 200_000),
        ("router/lab/saved", "router/lab/saved", 90_000),
        ("ollama/small", "ollama/small", None),
    ],
)
def test_the_window_is_the_configured_models_or_else_small_with_a_finding(home, tmp_path, named, model, window):
    configure(home)
    saved = [{"id": name, "contextWindow": 90_000} for name in ("lab/saved", "small")]
    write_json(home / ".pi/agent/models-store.json", {"router": {"models": saved}})
    target = inspect_session(load(chat("claude"), tmp_path), Options(to="pi", model=named), NOW).context.target
    assert (target.model, target.window) == (model, window or 64_000)
    assert ("WINDOW_ASSUMED" in codes(target)) == (window is None)
    assert target.compacts_at == target.window - 16_384


def test_a_sources_model_that_is_no_name_stays_out_of_the_command(home, tmp_path):
    configure(home)
    session = two_turns()
    session.reply("done", provider="", model="--approve\x1b")
    assert export(session.save(tmp_path)).resume_command.endswith(" --model mock/large")


def test_a_sources_window_follows_a_commented_override(home, tmp_path):
    configure(home)
    overrides = '{"providers": {"mock": {"modelOverrides": {"large": {"contextWindow": 9000}}}}} // mine'
    (home / ".pi/agent/models.json").write_text(overrides)
    assert inspect_session(read(two_turns(), tmp_path), now=NOW).report.pressure.window_tokens == 9000


@pytest.mark.parametrize("content", [[], {"providers": 3, "defaultModel": 3, "sessionDir": [], "compaction": "x"}])
def test_settings_of_the_wrong_shape_set_nothing(home, tmp_path, content):
    configure(home)
    for name in ("models", "settings"):
        write_json(home / f".pi/agent/{name}.json", content)
    assert "WINDOW_ASSUMED" in codes(export(chat("codex").save(tmp_path, NOW), to="pi"))


@pytest.mark.parametrize("permissions", [*Permissions, None])
def test_our_extension_guards_every_session_that_had_to_ask(home, tmp_path, permissions):
    configure(home)
    source = replace(load(chat("claude"), tmp_path), permissions=permissions)
    inspection = inspect_session(source, Options(to="pi", expects_project=False), NOW)
    exported, is_guarded = export_session(inspection), permissions is not Permissions.UNRESTRICTED
    assert codes(inspection.report) == []
    assert inspection.context.target.tools == (USUAL | READING if is_guarded else USUAL)
    assert ("--extension" in shlex.split(exported.resume_command)) == is_guarded
    assert read_session(exported.path).permissions is ((permissions or Permissions.ASK) if is_guarded else None)


def test_a_session_with_only_reading_tools_is_read_only(tmp_path):
    session = two_turns()
    session.message("system", toolsAdded=[{"name": "read"}, {"name": "bash"}])
    assert read(session, tmp_path).permissions is None
    session.message("system", toolsRemoved=[{"name": "bash"}])
    assert read(session, tmp_path).permissions is Permissions.READ_ONLY


def test_summaries_notes_images_and_plain_text_calls_read_back_as_they_were(tmp_path):
    image = {"type": "image", "data": png(4, 4), "mimeType": "image/png"}
    call = {"type": "toolCall", "id": "a", "name": "exec", "arguments": {"input": "text(1)"}}
    session = two_turns()
    session.add("compaction", summary="so far", firstKeptEntryId="5")
    session.add("custom_message", customType="hint", content="a note")
    session.prompt([{"type": "text", "text": "look"}, image])
    session.reply(call | {"ctxladderFreeform": True}, call | {"id": "b"})
    session.message("toolResult", toolCallId="a", content=[{"type": "text", "text": "shot"}, image])
    session.message("toolResult", toolCallId="b", content=[])
    source = read(session, tmp_path)
    back = read_session(export(source.path).path)
    shapes = [[(e.kind, e.digest, e.call_id, e.freeform) for e in each.effective_history()] for each in (source, back)]
    assert shapes[0] == shapes[1] and (back.ending, back.readings) == (Ending.FINISHED, ())


def test_it_loads_the_first_rule_file_of_each_folder(home, tmp_path):
    configure(home)
    (inner := tmp_path / "inner").mkdir()
    loaded = [home / ".pi/agent/AGENTS.md", tmp_path / "CLAUDE.md", inner / "AGENTS.md"]
    for path in (*loaded, inner / "CLAUDE.md"):
        path.touch()
    assert agent_here("pi").rule_files(inner) == loaded


@pytest.mark.parametrize(
    "action",
    [
        Shell("ls"),
        Read("a", 3, 2),
        Write("a", ""),
        Edit((Replacement("a", "one", "1"), Replacement("a", "two", "2"))),
        Search("x", "src", "*.py"),
        Search("", "src", "*.py"),
    ],
)
def test_an_action_is_written_as_a_call_that_means_it(action):
    encoded = PiTools(USUAL | READING).encode(call := Call((action,), exact=True), None)
    assert toolbox_of("pi").call(encoded.tool, encoded.input) == call


@pytest.mark.parametrize(
    "action",
    [
        Search("x"),
        Edit((Replacement("a", "x", "y", everywhere=True),)),
        Edit((Replacement("a", "x", "y"), Replacement("b", "p", "q"))),
        Edit((Replacement("a", "x", "y"), Replacement("a", "y", "z"))),
    ],
)
def test_what_no_offered_tool_does_is_not_translated(action):
    assert PiTools().encode(Call((action,), exact=True), None) is None


@pytest.mark.parametrize(
    ("tool", "text", "output"),
    [
        ("bash", "a\n\n\nCommand exited with code 3", Output("a\n", 3)),
        ("bash", "(no output)", Output("")),
        ("read", "a\n\nCommand exited with code 3", Output("a\n\nCommand exited with code 3")),
    ],
)
def test_a_result_is_unwrapped(tool, text, output):
    assert toolbox_of("pi").output(tool, text) == output
