"""Gemini CLI as a source and as a target. `tests/contract` has what every agent promises."""

import base64
import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ctxladder_core import InputError, Kind, Options, export_session, inspect_session, read_session, redact_session
from ctxladder_core.agents.gemini.config import project_hash
from ctxladder_core.agents.gemini.records import ACKNOWLEDGEMENT
from ctxladder_core.agents.kit.tools import toolbox_of
from ctxladder_core.conversation.calls import Call, Edit, Output, Read, Replacement, Search, Shell, Task, Todo, Write
from ctxladder_core.conversation.model import Ending, Objection
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.usecases.project import locate_session
from ctxladder_core.usecases.sessions import open_session
from tests.support.exports import codes
from tests.support.gemini import RECORDED, Session, configure, history_in, response
from tests.support.home import agent_here, here
from tests.support.mutations import exercise, mutations
from tests.support.sent import as_sent
from tests.support.sessions import NOW, SAMPLES, chat, export, load, png, texts, write_json


def read(session, folder):
    return read_session(session.save(folder))


def two_turns(**header):
    """Messages 1 and 5 are the prompts, 3 and 7 the results."""
    session = Session(**header)
    for turn in ("first", "second"):
        session.prompt(f"{turn} prompt")
        session.run(f"echo {turn}", f"{turn} output")
        session.reply(f"{turn} answer")
    return session


def as_document(session):
    """The older layout, which has each result only with its call."""
    header, *messages = session.records
    return header | {"messages": [each for each in messages if "functionResponse" not in str(each["content"])]}


@pytest.mark.parametrize("path", [*SAMPLES["gemini"], RECORDED / "written/minimal.jsonl"], ids=lambda path: path.stem)
def test_the_history_is_what_the_client_sent_and_the_prompt_that_it_took_back(path):
    name = path.stem if path in SAMPLES["gemini"] else f"written-{path.stem}"
    conversation = read_session(path)
    *sent, _ = history_in(json.loads((RECORDED / f"requests/{name}.json").read_bytes()))
    recovered = ["This prompt meets the limit."] if "rewound" in name else []
    assert as_sent(conversation) == sent + recovered
    assert codes(conversation) == (["PROMPT_RECOVERED"] if recovered else [])


def test_a_recorded_session_gives_its_model_usage_and_failures():
    conversation = read_session(RECORDED / "sessions/a-tools.jsonl")
    assert (conversation.model, conversation.ending) == ("gemini-3.1-pro-preview", Ending.FINISHED)
    assert [reading.total for reading in conversation.readings] == [1070, 1270, 1470, 1670, 1870]
    assert [entry.failed for entry in conversation.entries if entry.kind is Kind.RESULT] == [False] * 4 + [True] * 2
    assert len(conversation.prompt_times) == 1


def test_a_recorded_compaction_leaves_what_came_before_it_readable():
    conversation = read_session(RECORDED / "sessions/b-compaction.jsonl")
    prompts = [conversation.read(entry)[:5] for entry in conversation.entries if entry.kind is Kind.PROMPT]
    assert prompts == ["First", "Secon", "Third"] and len(texts(conversation, Kind.SUMMARY)) == 1


@pytest.mark.parametrize("path", SAMPLES["gemini"], ids=lambda path: path.stem)
def test_an_entry_keeps_its_number_as_the_client_repeats_and_patches_it(tmp_path, path):
    growing, lines, numbers = tmp_path / "growing.jsonl", path.read_bytes().splitlines(keepends=True), {}
    growing.write_bytes(b"".join(lines[:2]))
    session = open_session(growing, here())
    for line in lines[2:]:
        with growing.open("ab") as file:
            file.write(line)
        for entry in session.read().entries:
            if entry.span.line < len(lines) and entry.kind in (Kind.CALL, Kind.RESULT, Kind.REASONING):
                assert numbers.setdefault((entry.kind, entry.call_id), entry.number) == entry.number
    assert session.read().entries == read_session(path).entries


def test_each_prompt_that_failed_survives_once_until_one_is_answered(tmp_path):
    session = two_turns()
    for text in ("the request", "go on", "go on"):
        session.change(rewindTo=session.prompt(text))
    stuck = read(session, tmp_path)
    assert texts(stuck)[-3:] == ["second answer", "the request", "go on"] and stuck.ending is Ending.STOPPED
    assert "the request" in texts(read_session(export(stuck.path, to="claude").path), Kind.PROMPT)
    session.prompt("another")
    session.reply("done")
    assert texts(read(session, tmp_path))[-3:] == ["second answer", "another", "done"]


@pytest.mark.parametrize("said_first", [True, False])
def test_a_prompt_that_the_person_cancelled_stays_gone(tmp_path, said_first):
    session = two_turns()
    prompt = session.prompt("delete it all")
    steps = [lambda: session.message("info", "Request cancelled."), lambda: session.change(rewindTo=prompt)]
    for step in steps if said_first else reversed(steps):
        step()
    assert texts(read(session, tmp_path))[-1] == "second answer"


def test_a_rewound_turn_stays_gone_and_its_calls_are_reported(tmp_path):
    session = two_turns()
    session.change(rewindTo="5")
    rewound = read(session, tmp_path)
    assert texts(rewound)[-1] == "first answer" and codes(rewound) == ["ABANDONED_BRANCH"]


@pytest.mark.parametrize("prompt", ["/etc/hosts is wrong", " ?why"])
def test_a_prompt_like_a_command_survives_its_removal_and_an_export(tmp_path, prompt):
    session = two_turns()
    session.records[5]["content"] = prompt
    session.change(patch={"removeIds": ["5"], "orderIds": ["1", "2", "3", "4", "6", "7", "8"]})
    source = read(session, tmp_path)
    back = read_session(exported := export(source.path).path)
    assert texts(source)[3:5] == ["first answer", prompt] and codes(source) == ["PROMPT_RECOVERED"]
    assert as_sent(back) == as_sent(source) and not back.findings
    assert f'{{"text":"[ctxladder: verbatim]"}},{{"text":"{prompt}"}}' in Path(exported).read_text()


@pytest.mark.parametrize("by", ["patch", "set"])
def test_two_compactions_each_keep_their_own_summary(tmp_path, by):
    session = two_turns()
    for summary in ("one", "two"):
        before = [record["id"] for record in session.records if "id" in record]
        session.prompt(summary)
        session.message("gemini", [{"text": ACKNOWLEDGEMENT}])
        if by == "patch":
            session.change(patch={"removeIds": before})
        else:
            session.records[-2:] = [{"$set": {"messages": session.records[-2:]}}, {"$set": {}}]
        session.prompt(f"after {summary}")
    compacted = read(session, tmp_path)
    assert as_sent(compacted) == ["two", "after two"] and compacted.effective_history()[0].kind is Kind.SUMMARY
    assert [each.index for each in compacted.compactions] == [8, 9]


def test_a_result_that_the_client_masked_keeps_its_number_and_names_its_file(tmp_path):
    (file := tmp_path / "tool-outputs/1.txt").parent.mkdir()
    (tmp_path / "secret").touch()
    file.touch()
    session = two_turns()
    session.records[3]["content"] = [response("call2", "x" * 5000)]
    session.run("curl", f"For full output see: {tmp_path}/tool-outputs/../secret")
    number = read(session, tmp_path / "chats").entries[2].number
    masked = [response("call2", f"Full output available at: {file}")]
    calls = [{"id": "run_shell_command__call2", "result": masked}]
    session.change(patch={"updates": [{"id": "3", "content": masked}, {"id": "2", "toolCalls": calls}]})
    cut = read(session, tmp_path / "chats")
    assert cut.side_files == {number: str(file)} and cut.entries[2].number == number
    assert [reading.line for reading in cut.readings] == [3] and len(texts(cut, Kind.RESULT)) == 3


@pytest.mark.parametrize(
    ("error", "is_out", "objection"),
    [
        ("[API Error: You have exhausted your daily quota on this model.]", True, None),
        ("[API Error: The input token count exceeds the maximum number of tokens allowed]", False, Objection.TOO_LONG),
        ("[API Error: The model is overloaded.]", False, None),
    ],
)
def test_an_error_holds_until_the_next_reply_and_through_redaction(tmp_path, error, is_out, objection):
    session = two_turns()
    session.change(rewindTo=session.prompt("third prompt"))
    session.change(patch={"removeIds": [session.message("error", error)]})
    (copy,) = redact_session(path := session.save(tmp_path), tmp_path / "copy.jsonl")
    for stuck in map(read_session, (path, copy)):
        assert (bool(stuck.limit), stuck.refused and stuck.refused.objection) == (is_out, objection)
        assert stuck.entries[-1].kind is Kind.PROMPT and stuck.model == "gemini-2.5-pro"
    session.reply("back")
    going = read(session, tmp_path)
    assert (going.limit, going.refused) == (None, None)


@pytest.mark.parametrize(
    ("code", "damage"),
    [
        ("BROKEN_CHAIN", lambda session: session.change(rewindTo="gone")),
        ("UNKNOWN_RECORD", lambda session: session.change(new={})),
        ("UNKNOWN_RECORD", lambda session: session.message("new", "text")),
        ("UNKNOWN_BLOCK", lambda session: session.records[1]["content"].append({"executableCode": {}})),
        ("UNEXPECTED_FIELD", lambda session: session.records[2].update(tokens=[])),
    ],
)
def test_damage_gives_a_finding_and_loses_nothing(tmp_path, code, damage):
    session = two_turns()
    whole = as_sent(read(session, tmp_path))
    damage(session)
    damaged = read(session, tmp_path)
    assert codes(damaged) == [code] and as_sent(damaged) == whole


def test_a_result_that_comes_late_is_one_entry(tmp_path):
    session = two_turns()
    session.records.append(session.records.pop(3))
    assert texts(read(session, tmp_path), Kind.RESULT) == ["second output", "first output"]


def test_a_file_without_its_header_still_gives_its_prompt(tmp_path):
    """The client leaves one if a prompt is sent while a session is still being resumed."""
    session = Session()
    session.change(rewindTo=session.prompt("too early"))
    path = session.save(tmp_path)
    path.write_bytes(path.read_bytes().partition(b"\n")[2])
    fragment = read_session(path)
    assert texts(fragment) == ["too early"] and codes(fragment) == ["PROMPT_RECOVERED", "BROKEN_CHAIN"]


@given(st.sampled_from([path.read_bytes() for path in SAMPLES["gemini"]]).flatmap(mutations))
def test_random_damage_never_crashes(tmp_path_factory, data):
    exercise(data, tmp_path_factory.mktemp("damaged"))


def test_only_what_the_person_typed_is_a_prompt(tmp_path):
    session = Session()
    session.prompt("<session_context>\n- **Workspace Directories:**\n  - /shop\n")
    session.prompt("explain @a.py", "--- Content from referenced files ---", "x = 1")
    session.prompt("I ran the following shell command: ls")
    session.message("user", [{"inlineData": {"mimeType": "application/pdf", "data": "JVBE"}}])
    conversation = read(session, tmp_path)
    assert [entry.kind.value for entry in conversation.entries] == ["boilerplate", "prompt", *["note"] * 3, "opaque"]
    assert (conversation.title, conversation.cwd) == ("explain @a.py", "/shop")


def test_the_older_document_reads_like_the_log_and_is_listed_once(home, tmp_path):
    session = two_turns(sessionId="abcdef01-2345", projectHash=project_hash("/shop"))
    (chats := home / ".gemini/tmp" / project_hash("/shop") / "chats").mkdir(parents=True)
    write_json(home / ".gemini/projects.json", {"projects": {"/shop": "shop"}})
    (path := chats / "session-2026-06-09T12-00-abcdef01.json").write_text(json.dumps(as_document(session), indent=2))
    old = read_session(locate_session("abcdef01-23"))
    assert (old.path, old.cwd) == (str(path), "/shop") and as_sent(old) == as_sent(read(session, tmp_path))
    assert len(read_session(*redact_session(path, tmp_path / "copy.json")).entries) == len(old.entries)
    log = session.save(home / ".gemini/tmp/shop/chats")
    assert [listing.location for listing in agent_here("gemini").listings()] == [log]
    path.write_text(path.read_text()[:-9])
    with pytest.raises(InputError, match=path.name):
        read_session(path)


def test_the_head_and_tail_say_what_the_whole_file_does(tmp_path):
    session = two_turns()
    for turn in range(40):
        if turn == 35:
            session.change(set={"summary": "The title"})
        session.prompt(f"turn {turn}")
        session.run("make", "x" * 3000)
    session.change(rewindTo=session.prompt("last"))
    session.message("error", "You have exhausted your daily quota on this model.")
    (tmp_path / ".project_root").write_text("/shop")
    whole = read(session, tmp_path / "chats")
    summary = agent_here("gemini").summary(Path(whole.path))
    assert len(summary.entries) < len(whole.entries) / 10 and summary.limit
    assert (summary.title, summary.cwd) == ("The title", "/shop")
    assert [getattr(summary, name) == getattr(whole, name) for name in ("id", "model", "ending")] == [True] * 3


def test_projects_of_one_name_get_folders_of_their_own(home, tmp_path):
    configure(home)
    projects = [tmp_path / parent / "My Shop" for parent in "abc"]
    write_json(home / ".gemini/projects.json", {"projects": {str(projects[0]): "my-shop", str(projects[1]): "../x"}})
    source, slugs = two_turns().save(tmp_path), []
    for project in (projects[1], projects[2], projects[0], projects[1]):
        project.mkdir(parents=True, exist_ok=True)
        path = locate_session(export(source, cwd=str(project)).session_id)
        assert (path.parents[1] / ".project_root").read_text() == read_session(path).cwd == str(project)
        slugs.append(path.parents[1].name)
    assert slugs == ["my-shop-1", "my-shop-2", "my-shop", "my-shop-1"]


@pytest.mark.parametrize(
    ("setting", "variable", "named", "model", "window"),
    [
        (None, None, None, None, 1_048_576),
        ("flash", None, None, "flash", 1_048_576),
        ("flash", "gemma-4-31b-it", None, "gemma-4-31b-it", 256_000),
        ("flash", "pro", "gemini-2.5-pro", "gemini-2.5-pro", 1_048_576),
        ("mine", None, None, "mine", None),
    ],
)
def test_the_model_is_the_configured_one(home, tmp_path, monkeypatch, setting, variable, named, model, window):
    configure(home, model={"name": setting})
    monkeypatch.setenv("GEMINI_MODEL", variable or "")
    inspection = inspect_session(
        load(chat("claude"), tmp_path), Options(to="gemini", model=named, cwd=str(tmp_path)), NOW
    )
    target = inspection.context.target
    assert (target.model, target.window) == (model, window or 64_000)
    assert codes(inspection.report) == ([] if window else ["WINDOW_ASSUMED"])
    assert (f"--model={model}" in export_session(inspection).resume_command) == bool(model)
    assert target.default_budget + target.meter.overhead < target.compacts_at <= min(75_000, target.window / 2)


@pytest.mark.parametrize(
    ("permissions", "mode"),
    [
        (Permissions.PLAN, "plan"),
        (Permissions.READ_ONLY, "plan"),
        (Permissions.ASK, "default"),
        (Permissions.ACCEPT_EDITS, "auto_edit"),
        (Permissions.UNRESTRICTED, None),
    ],
)
def test_the_command_and_the_file_carry_the_mode(tmp_path, permissions, mode):
    source = replace(load(chat("claude"), tmp_path), permissions=permissions)
    exported = export_session(inspect_session(source, Options(to="gemini"), NOW))
    flags = [word for word in shlex.split(exported.resume_command) if "approval" in word]
    assert flags == ([f"--approval-mode={mode}"] if mode else [])
    order = list(Permissions)
    assert order.index(read_session(exported.path).permissions) <= order.index(permissions)


def test_only_the_plan_tools_change_a_sessions_mode(tmp_path):
    session, modes = two_turns(), []
    for tool, output in (
        ("enter_plan_mode", "Switching to Plan mode."),
        ("read_file", "Switching to YOLO mode"),
        ("exit_plan_mode", "Plan approved. Switching to Auto-Edit mode (edits will be applied automatically)."),
    ):
        session.run("", output, tool)
        modes.append(read(session, tmp_path).permissions)
    assert modes == [Permissions.PLAN, Permissions.PLAN, Permissions.ACCEPT_EDITS]


def test_notes_images_failures_and_plain_text_calls_read_back_as_they_were(tmp_path):
    image = {"inlineData": {"mimeType": "image/png", "data": png(4, 4)}}
    calls = [{"functionCall": {"id": name, "name": "exec", "args": {"input": "text(1)"}}} for name in "ab"]
    session = two_turns()
    session.message("user", [{"text": "look"}, {"text": "/a note"}, image])
    session.message("gemini", calls, ctxladder={"freeform": ["a"]})
    failure = {"functionResponse": {"id": "b", "name": "exec", "response": {"error": "no"}}}
    session.message("user", [response("a", "shot", "exec"), image, failure])
    session.run("false", "Output: (empty)\nExit Code: 1\nProcess Group PGID: 7")
    source = read(session, tmp_path)
    back = read_session(export(source.path).path)
    shapes = [
        [
            (entry.kind, entry.digest, entry.call_id, entry.freeform, entry.failed)
            for entry in each.entries
            if entry.kind is not Kind.BOILERPLATE
        ]
        for each in (source, back)
    ]
    assert shapes[0] == shapes[1] and (back.ending, back.readings) == (Ending.FINISHED, ())


def test_an_image_that_would_make_the_client_cut_the_history_is_left_out_with_a_finding(tmp_path):
    small, large = png(4, 4), base64.b64encode(base64.b64decode(png(4, 4)) + bytes(200_000)).decode()
    session = two_turns()
    session.message("user", [{"inlineData": {"mimeType": "image/png", "data": data}} for data in (small, large)])
    exported = export(session.save(tmp_path))
    assert texts(read_session(exported.path), Kind.IMAGE) == [f"data:image/png;base64,{small}"]
    assert "OVERSIZED_IMAGE" in codes(exported)


def test_it_loads_the_configured_rule_files_from_the_repositorys_root_down(home, tmp_path):
    configure(home, context={"fileName": "AGENTS.md"})
    (inner := tmp_path / "repository/inner").mkdir(parents=True)
    loaded = [home / ".gemini/GEMINI.md", inner.parent / "AGENTS.md", inner / "GEMINI.md"]
    for path in (*loaded, inner.parent / ".git", tmp_path / "GEMINI.md", inner / "CLAUDE.md"):
        path.touch()
    assert agent_here("gemini").rule_files(inner) == loaded


@pytest.mark.parametrize(
    "action",
    [
        Shell("ls", "src"),
        Read("a", 3, 2),
        Read("a", None, 2),
        Write("a", ""),
        Edit((Replacement("a", "one", "1", everywhere=True),)),
        Search("x", "src", "*.py"),
        Search("", "src", "*.py"),
        Todo((Task("Test"),)),
    ],
)
def test_an_action_is_written_as_a_call_that_means_it(action):
    tools, call = agent_here("gemini").tools, Call((action,), exact=True)
    encoded = tools.encode(call, "gemini-2.5-pro")
    assert toolbox_of("gemini").call(encoded.tool, encoded.input) == call
    assert (tools.encode(call, "gemini-3.1-pro-preview") is None) == isinstance(action, Todo)


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("<untrusted_context>\nOutput: a\nExit Code: 3\nProcess Group PGID: 2\n</untrusted_context>", Output("a", 3)),
        ("Output: (empty)\nProcess Group PGID: 2", Output("", 0)),
        ("Output: a\nSignal: 9\nProcess Group PGID: 2", Output("a")),
        ("[Operation Cancelled] Reason: User denied execution.", Output("", declined=True)),
        ("Plan rejected. User feedback: Too big.\n\nThe plan is stored at: p", Output("Too big.", declined=True)),
        ("Command is running in background. PID: 2", Output("Command is running in background. PID: 2", running=True)),
    ],
)
def test_a_result_is_unwrapped(text, output):
    assert toolbox_of("gemini").output("run_shell_command", text) == output
