"""What we read of OpenCode's sessions, from exported JSON and from the database."""

import json
import re
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxladder_core import CtxladderError, InputError, Kind, inspect_session, read_session, redact_session
from ctxladder_core.conversation.model import Ending, Objection
from ctxladder_core.conversation.permissions import Permissions
from tests.support.api_rules import blocks
from tests.support.opencode import (
    RECORDED,
    SAMPLES,
    configure,
    failing,
    insert,
    recorded,
    recorded_database,
    saved,
    writing,
)
from tests.support.sessions import export, texts

both_versions = pytest.mark.parametrize("version", [1, 2])
every_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parts[-3]}-{path.stem}")


@pytest.fixture(params=["json", "database"])
def place(request, home, tmp_path):
    """Puts an exported session where it is read from. The dumps have the client's own rows of most samples."""

    def put(document):
        if request.param == "json":
            return saved(document, tmp_path)
        database = recorded_database(tmp_path / str(len([*tmp_path.iterdir()])), 1, 2)
        if any(document == recorded(*each) for each in _DUMPED):
            return database / document["info"]["id"]
        with writing(database) as db:
            db.executescript(_EMPTY)
            return database / insert(db, document)

    return put


_EMPTY = "".join(f"DELETE FROM {table};" for table in ("session", "message", "part", "session_v2", "session_message"))
_DUMPED = [(1, "d-revert"), *((version, name) for version in (1, 2) for name in ("a-tools", "b-compaction", "c-quota"))]


def items_sent(request):
    """The request's history, in the terms of `items_read`."""
    for message in request["messages"]:
        for block in blocks(message):
            if block["type"] == "tool_use":
                yield "call", block["id"], block["name"], block["input"]
            elif block["type"] == "tool_result":
                text = "\n".join(part["text"] for part in blocks(block) if part["type"] == "text")
                if text.startswith('{"error":'):  # How 2.x sends one.
                    error = json.loads(text)["error"]
                    text = f"{error['type']}: {error['message']}".removeprefix("tool.execution: ")
                yield "result", block["tool_use_id"], text, block.get("is_error", False)
                yield from (("image", part["source"]["data"]) for part in blocks(block) if part["type"] == "image")
            elif block["type"] == "image":
                yield "image", block["source"]["data"]
            else:
                yield message["role"], (block.get("text") or block["thinking"]).strip()


def items_read(conversation):
    for entry in conversation.effective_history():
        text = conversation.read(entry)
        if entry.kind is Kind.CALL:
            yield "call", entry.call_id, entry.tool, json.loads(text)
        elif entry.kind is Kind.RESULT:  # A command's exit code is no error to the client.
            yield "result", entry.call_id, text, entry.failed and not entry.qualifier
        elif entry.kind is Kind.IMAGE:
            yield "image", text.partition(",")[2]
        elif entry.kind is not Kind.OPAQUE:
            yield "assistant" if entry.kind in (Kind.REPLY, Kind.REASONING, Kind.SUMMARY) else "user", text.strip()


@every_sample
def test_the_history_is_what_the_client_sent(path, place):
    conversation = read_session(place(json.loads(path.read_text("utf-8"))))
    sent = [*items_sent(json.loads((path.parents[1] / "requests" / path.name).read_text("utf-8")))]
    read = [*items_read(conversation)]
    if sent[0][1].startswith("<conversation-checkpoint>"):  # 2.x sends the summary and the kept tail as one text.
        (_, summary), (_, kept) = read[:2]
        assert f"<summary>\n{summary}\n</summary>\n\n<recent-context>\n[User]: {kept}\n</recent-context>" in sent[0][1]
        sent, read = sent[1:], read[2:]
    assert read == sent[: sent.index(("user", "PROBE-RESUME"))]


@both_versions
def test_it_gives_the_sessions_facts(version, place, home):
    limits = {"mock": {"models": {"mock-model": {"limit": {"context": 50_000, "output": 1}}}}}
    configure(home, **{"provider" if version == 1 else "providers": limits})
    document = recorded(version, "a-tools")
    conversation = read_session(place(document))
    report = inspect_session(conversation).report
    assert (conversation.id, conversation.title) == (document["info"]["id"], document["info"]["title"])
    assert (conversation.cwd, conversation.model, conversation.ending) == (
        "/tmp/shop",
        "mock/mock-model",
        Ending.FINISHED,
    )
    assert (report.pressure.used_tokens, report.pressure.window_tokens, report.pressure.precision) == (
        1850,
        50_000,
        "EXACT",
    )
    assert conversation.prompt_times[1] < conversation.last_active < conversation.prompt_times[1] + timedelta(minutes=1)
    assert [entry.failed for entry in conversation.entries if entry.kind is Kind.RESULT][-3:] == [False, True, True]
    for reading in conversation.readings:
        said = {entry.kind for entry in conversation.entries[reading.start : reading.end]}
        assert said and Kind.RESULT not in said
    assert not conversation.findings


@both_versions
def test_the_summarys_own_request_is_no_figure_of_the_session(version):
    document = recorded(version, "b-compaction")
    is_summary = [bool(message.get("info", message).get("summary")) for message in document["messages"]]
    conversation = read_session(RECORDED / f"v{version}/sessions/b-compaction.json")
    assert is_summary.index(True) + 1 not in [reading.line for reading in conversation.readings]
    assert "First: what is in the README?" in conversation.read(conversation.entries[0])


@pytest.mark.parametrize(
    ("document", "hours_out", "objection"),
    [
        (recorded(1, "c-quota"), 5, None),
        (recorded(2, "c-quota"), 5, None),
        (failing(1, "Slow down", 429, 30_000), 0, None),
        (failing(1, "Slow down", 429, 7_200_000), 2, None),
        (failing(1, '{"type":"FreeUsageLimitError"}', 429, 30_000), 5, None),
        (failing(2, "Slow down", 429, name="provider.rate-limit"), 0, None),
        (failing(2, "Slow down", 429, 7_200_000, "provider.rate-limit"), 2, None),
        (failing(2, "No budget", 403, name="provider.budget-limit"), 5, None),
        (failing(1, "Overloaded", 529), 0, None),
        (failing(1, "Aborted", None, name="MessageAbortedError"), 0, None),
        (failing(2, "Step interrupted", None, name="aborted"), 0, None),
        (failing(1, "Session too large to compact", None, name="ContextOverflowError"), 0, Objection.TOO_LONG),
        (failing(2, "prompt is too long: 210000 tokens > 200000 maximum", 400), 0, Objection.TOO_LONG),
    ],
)
def test_a_failed_request_is_quota_a_refusal_or_passes_also_once_redacted(document, hours_out, objection, tmp_path):
    path = saved(document, tmp_path)
    for conversation in map(read_session, (path, *redact_session(path, tmp_path / "redacted.json"))):
        quota = inspect_session(conversation, now=conversation.last_active + timedelta(minutes=1)).report.quota
        assert (
            round((quota.resets_at - conversation.last_active) / timedelta(hours=1)) if quota.exhausted else 0
        ) == hours_out
        assert (conversation.refused and conversation.refused.objection) == objection
        assert conversation.ending is Ending.STOPPED


@both_versions
@pytest.mark.parametrize("error", [("usage limit reached", 429), ("prompt is too long", 400)])
def test_a_later_answer_ends_the_trouble(version, error, tmp_path):
    document = failing(version, *error)
    stuck = read_session(saved(document, tmp_path))
    document["messages"] += recorded(version, "a-tools")["messages"]
    answered = read_session(saved(document, tmp_path))
    assert (stuck.limit or stuck.refused) and not (answered.limit or answered.refused)


def last_calls(document):
    """The calls of the last reply that has any, with the session cut off after it."""
    while not (calls := [each for each in _content(document["messages"][-1]) if each["type"] == "tool"]):
        document["messages"].pop()
    return calls


def _content(message):
    return message.get("parts") or message.get("content") or []


@both_versions
def test_a_running_call_is_busy_and_then_of_unknown_effect(version, place):
    document = recorded(version, "a-tools")
    last_calls(document)[0]["state"] = {"status": "running", "input": {"command": "make deploy"}}
    conversation = read_session(place(document))
    soon, late = (
        inspect_session(conversation, now=conversation.last_active + timedelta(minutes=each)) for each in (1, 9)
    )
    assert not soon.report.export.allowed and not late.report.export.allowed
    assert soon.report.export != late.report.export
    assert "CALL_WITHOUT_RESULT" in [finding.code for finding in late.report.findings]


def test_a_pruned_result_is_sent_as_cleared_and_its_text_is_kept_aside(place):
    document = recorded(1, "a-tools")
    state = last_calls(document)[0]["state"]
    state["time"]["compacted"] = 1
    conversation = read_session(place(document))
    assert texts(conversation, Kind.RESULT)[-2] == "[Old tool result content cleared]"
    assert texts(conversation, Kind.OPAQUE) == [state["output"]]


@both_versions
def test_undone_messages_are_left_out_with_a_finding(version, place):
    document = recorded(version, "b-compaction")
    second = next(each for each in document["messages"] if "Second: keep" in json.dumps(each))
    document["info"]["revert"] = {"messageID": second.get("info", second)["id"]}
    conversation = read_session(place(document))
    assert texts(conversation)[-1] == "One line." and not conversation.compactions
    assert [finding.code for finding in conversation.findings] == ["UNDONE_MESSAGES"]


def test_a_message_can_be_undone_from_one_of_its_parts_on(place):
    document = recorded(1, "a-tools")
    reply = document["messages"][1]
    document["info"]["revert"] = {"messageID": reply["info"]["id"], "partID": reply["parts"][4]["id"]}
    conversation = read_session(place(document))
    assert [entry.tool or entry.kind for entry in conversation.entries][2:] == [Kind.REPLY, "todowrite", Kind.RESULT]
    assert "Write cart.py" in texts(conversation)[-1]


def test_a_summary_that_failed_is_no_compaction(place):
    document = recorded(1, "b-compaction")
    document["messages"][6]["info"]["error"] = {"name": "UnknownError", "data": {"message": "cut off"}}
    conversation = read_session(place(document))
    assert not conversation.compactions and texts(conversation, Kind.SUMMARY) == []
    assert "SUMMARY: the README has one line." not in texts(conversation, Kind.REPLY)


def test_a_providers_own_compaction_is_stripped_and_a_converted_one_keeps_its_tail(tmp_path):
    document = recorded(2, "b-compaction")
    compaction = next(each for each in document["messages"] if each["type"] == "compaction")
    compaction["metadata"] = {"recent": "[User]: the kept tail"}
    assert "[User]: the kept tail" in texts(read_session(saved(document, tmp_path)), Kind.NOTE)[0]
    compaction |= {"summary": "", "native": {"messages": [{"encrypted": "gAAA"}]}}
    inspection = inspect_session(read_session(saved(document, tmp_path)))
    kept = [inspection.conversation.read(entry) for entry in inspection.context.history]
    assert "First: what is in the README?" in kept[0] and not any("gAAA" in text for text in kept)


def test_what_the_person_did_not_type_is_no_prompt(place):
    document = recorded(2, "a-tools")
    document["messages"] += [
        {"id": f"msg_{number}", "time": {"created": 1}, **fields}
        for number, fields in enumerate([
            {"type": "shell", "command": "git status", "output": {"output": "clean"}},
            {"type": "shell", "command": "sleep 9", "metadata": {"background": True}},
            {"type": "synthetic", "text": "The subagent is done."},
            {"type": "system", "text": "The date has changed."},
            {"type": "location-switched", "location": {"directory": "/tmp/other"}},
            {"type": "model-switched", "model": {"providerID": "openai", "id": "gpt-5"}},
            {"type": "agent-switched", "agent": "plan"},
            {"type": "hologram"},
        ])
    ]  # fmt: skip
    conversation = read_session(place(document))
    assert [entry.kind for entry in conversation.entries[-4:]] == [Kind.NOTE, Kind.NOTE, Kind.BOILERPLATE, Kind.NOTE]
    assert (conversation.model, conversation.permissions) == ("openai/gpt-5", Permissions.PLAN)
    assert conversation.ending is Ending.FINISHED and [each.code for each in conversation.findings] == [
        "UNKNOWN_RECORD"
    ]


@both_versions
def test_only_the_clients_own_side_files_are_followed(version, place, home):
    (folder := home / "data/opencode/tool-output").mkdir(parents=True)
    for path in (folder / "tool_1", folder.parent / "auth.json"):
        path.write_text("all of it")
    outcomes = []
    for name in ("tool_1", "tool_2", "../auth.json"):
        document = recorded(version, "a-tools")
        text = f"Full output saved to: {folder}/{name}\n" if version == 1 else f"[full output saved to {folder}/{name}]"
        content = {"output": text, "content": [{"type": "text", "text": text}]}
        last_calls(document)[0]["state"] |= {**content, "metadata": {"truncated": True}}
        conversation = read_session(place(document))
        outcomes.append([*conversation.side_files.values(), *(finding.code for finding in conversation.findings)])
    assert outcomes == [[f"{folder}/tool_1"], ["MISSING_SIDE_FILE"], []]


def test_an_attached_pdf_is_named_for_its_placeholder(tmp_path):
    document = recorded(1, "a-tools")
    document["messages"][0]["parts"].append(
        {"type": "file", "mime": "application/pdf", "url": "data:application/pdf;base64,JVBE"}
    )
    attached = read_session(saved(document, tmp_path)).entries[1]
    assert (attached.kind, attached.subject) == (Kind.OPAQUE, "a PDF")


@both_versions
def test_a_later_version_is_read_with_a_finding(version, place):
    document = recorded(version, "a-tools")
    document["info"]["version"] = "3.0.1"
    conversation = read_session(place(document))
    assert [finding.code for finding in conversation.findings] == ["UNKNOWN_VERSION"] and conversation.entries


@pytest.mark.parametrize(("messages", "code"), [([{"kind": "new"}], "UNKNOWN_VERSION"), ([], "NO_CONVERSATION")])
def test_an_export_without_known_messages_is_refused_by_name(messages, code, tmp_path):
    path = saved({"info": {"id": "ses_1"}, "messages": messages}, tmp_path)
    with pytest.raises(InputError, match=path.name) as refused:
        read_session(path)
    assert refused.value.code == code


def _paths(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from _paths(child, (*path, key))


@every_sample
@settings(max_examples=15)
@given(data=st.data())
def test_no_value_in_any_field_gives_a_traceback(path, data, tmp_path_factory):
    document, folder = json.loads(path.read_text("utf-8")), tmp_path_factory.mktemp("damaged")
    for _ in range(3):
        *steps, last = data.draw(st.sampled_from([*_paths(document)] or [("info",)]))
        odd = [None, True, -1, 10**30, 1e300, "", "\0\ud83d", "*", [], [[]], [None], {}, {"type": []}]
        reduce(getitem, steps, document)[last] = deepcopy(data.draw(st.sampled_from(odd)))
    with suppress(CtxladderError):
        source = saved(document, folder)
        redact_session(source, folder / "redacted.json")
        read_session(export(source, to=data.draw(st.sampled_from(["opencode", "opencode1"]))).path)


@every_sample
def test_a_redacted_copy_has_the_shape_and_the_figures_and_no_word(path, place, tmp_path):
    location = place(json.loads(path.read_text("utf-8")))
    (copy,) = redact_session(location, tmp_path / "redacted.json")
    source, redacted = read_session(location), read_session(copy)
    shapes = [[(e.kind, e.tool, e.failed, e.picture) for e in each.effective_history()] for each in (source, redacted)]
    assert (
        shapes[0] == shapes[1] and source.readings == redacted.readings and source.permissions == redacted.permissions
    )
    assert not re.search(
        r"(?i)shop|cart|till|README|cents|mock|logo|toolu|ses_|Q2VudHM|UHJpY2Vz", copy.read_text("utf-8")
    )
