import json

import pytest

from ctxladder_core import Kind, read_session
from ctxladder_core.conversation.entry import OWN_HAND_OVER, OWN_RULES
from tests.support.api_rules import check_file
from tests.support.sessions import CLIENTS, FIXTURES, export, texts, write_json

EXPECTED = [
    f"{OWN_RULES}\nAnswer briefly.",
    "What is in the queue?",
    "I will look.",
    '{"limit":5}',
    "3 deliveries are due",
    "Three deliveries.",
]
FORMS = {
    "lines": lambda messages: "\n".join(map(json.dumps, messages)),
    "list": json.dumps,
    "indented list": lambda messages: "\ufeff" + json.dumps(messages, indent=2).replace("\n", "\r\n"),
    "request": lambda messages: json.dumps({"system": messages[0]["content"], "messages": messages[1:]}, indent=1),
}


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", ["anthropic", "openai"])
def test_a_list_of_messages_opens_as_an_estimate_and_exports(cli, tmp_path, shape, form, to):
    messages = list(map(json.loads, (FIXTURES / f"messages/{shape}.jsonl").read_bytes().splitlines()))
    (path := tmp_path / "chat.json").write_bytes(FORMS[form](messages).encode())
    pressure = cli("report", path, "--json", "--window", "1000").json["pressure"]
    assert pressure["precision"] == pressure["tokensPrecision"] == "ESTIMATED"
    refused = cli("export", path)
    assert refused.status == 2 and "--to" in refused.err
    out = tmp_path / "out.jsonl"
    assert cli("export", path, "--to", to, "--out", out).status == 0
    check_file(to, out)
    *history, note = texts(read_session(out))
    assert history == EXPECTED and note.startswith(OWN_HAND_OVER)


def test_custom_calls_are_carried_and_a_mistyped_message_costs_only_itself(tmp_path):
    messages = [{"role": "user", "content": "Patch it."}]
    for number in range(20):
        call = {"id": None, "type": "custom", "custom": {"name": "patch", "input": f"patch {number}"}}
        messages += [{"role": "assistant", "tool_calls": [call], "name": [1]}, {"role": "tool", "content": "ok"}]
    exported = export(write_json(tmp_path / "chat.json", messages), to="codex")
    assert texts(read_session(exported.path), Kind.CALL) == [f"patch {number}" for number in range(20)]


@pytest.mark.parametrize("to", CLIENTS)
def test_a_system_message_and_the_last_prompt_outlast_two_exports(tmp_path, to):
    rules, last = "Never push to main. " * 30, "The last prompt. " * 60
    messages = [{"role": "system", "content": rules}]
    for turn in range(40):
        messages += [{"role": "user", "content": f"turn {turn}"}, {"role": "assistant", "content": "Well. " * 200}]
    messages += [{"role": "user", "content": last}, {"role": "system", "content": "A late reminder. " * 300}]
    first = export(write_json(tmp_path / "chat.json", messages), to=to)
    kept = texts(read_session(export(first.path, budget=1200).path))
    assert f"{OWN_RULES}\n{rules}" in kept and last in kept
