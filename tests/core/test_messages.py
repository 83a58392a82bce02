import json

import pytest

from ctxladder_core import read_session
from tests.support.api_rules import check_file
from tests.support.sessions import CLIENTS, FIXTURES, texts

EXPECTED = [
    "Answer briefly.",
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
    assert texts(read_session(out)) == EXPECTED
