import json
import re
from pathlib import Path

import pytest

from ctxladder_core import Kind, Store, read_session
from ctxladder_demo.story import TURNS
from tests.support.damage import FAULTS, add_image
from tests.support.sessions import (
    CLIENTS,
    CORPUS,
    EARLIER,
    RECORDED,
    chat,
    export,
    png,
    recorded,
    story,
    texts,
    write_json,
)

pytestmark = pytest.mark.clients
every_target = pytest.mark.parametrize("to", CLIENTS)
every_source = pytest.mark.parametrize("source", CLIENTS)


def assert_all_sent(exported, sent):
    """Every text of the new session reaches the request, in order."""
    place = 0
    for text in texts(read_session(exported.path), Kind.PROMPT, Kind.REPLY, Kind.MARKER, Kind.SUMMARY, Kind.RESULT):
        # Claude Code gathers the reminders inside a result, and trims its ends.
        opening = text.partition("<system-reminder>")[0].strip()
        assert opening in sent[place:]
        place = sent.index(opening, place)


@every_source
@every_target
def test_an_unshrunk_session_resumes_whole(clients, tmp_path, source, to):
    session = story(source, slice(3), cwd=str(tmp_path))
    exported = export(path := session.save(tmp_path, EARLIER), to=to)
    sent = clients.resume(exported)
    assert exported.context.kind == "ready"
    assert all(text.strip() in sent for text in texts(read_session(path), Kind.PROMPT, Kind.REPLY, Kind.RESULT))


@every_source
@every_target
@pytest.mark.parametrize(("policy", "budget"), [("classic", 45_000), ("careful", 20_000), ("careful", 1_500)])
def test_a_full_session_resumes_shrunk_without_compacting_first(clients, tmp_path, source, to, policy, budget):
    session = story(source)
    session.tokens = 257_000  # Left in, this figure would make either client compact.
    session.say("The last answer.")
    exported = export(session.save(tmp_path, EARLIER), to=to, policy=policy, budget=budget)
    sent = clients.resume(exported)
    assert exported.context.kind == "shrunk"
    assert "ctxladder recall" in sent and TURNS[-1][0] in sent
    assert_all_sent(exported, sent)


@every_target
@pytest.mark.parametrize(("source", "case"), RECORDED)
def test_what_a_real_client_wrote_resumes(clients, source, case, to):
    exported = export(recorded(source, case), to=to)
    if "encrypted" in case and to == "codex":
        assert "gAAAA" in clients.resume(exported)
    else:
        assert_all_sent(exported, clients.resume(exported))


@every_target
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_damaged_session_resumes(clients, tmp_path, fault, to):
    sent = clients.resume(export(fault.write(tmp_path), to=to, raw_history=True))
    assert [text for text in fault.survives if text not in sent] == []


@every_target
@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_a_real_session_resumes_at_40k(clients, path, to):
    exported = export(path, to=to, budget=40_000)
    assert_all_sent(exported, clients.resume(exported))


@every_source
@every_target
def test_an_image_is_carried(clients, tmp_path, source, to):
    add_image(session := chat(source), png(64, 48))
    assert png(64, 48) in clients.resume(export(session.save(tmp_path, EARLIER), to=to))


@every_target
def test_a_list_of_messages_resumes(clients, tmp_path, to):
    call = {"id": "call.1", "type": "function", "function": {"name": "look", "arguments": '{"at": "x"}'}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Look."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call.1", "content": "It is there."},
    ]
    sent = clients.resume(export(write_json(tmp_path / "chat.json", messages), to=to))
    assert all(text in sent for text in ("Be brief.", "Look.", "It is there."))


@every_target
def test_the_command_for_an_out_file_resumes_it_from_an_awkward_folder(clients, tmp_path, to):
    (project := tmp_path / "it's a $(dossier) été 🙂").mkdir()
    source = chat("claude", cwd=str(project)).save(tmp_path, EARLIER)
    assert "second answer" in clients.resume(export(source, project / "new one.jsonl", to=to))
    assert "second answer" in clients.resume(export(source, to=to))


@pytest.mark.parametrize(("tokens", "window"), [(150_000, 200_000), (600_000, 1_000_000)])
def test_a_claude_session_keeps_its_model_and_window(clients, tmp_path, tokens, window):
    session = story("claude")
    session.tokens = tokens
    session.say("The last answer.")
    clients.resume(export(session.save(tmp_path, EARLIER)))
    assert clients.last["requests"][0]["model"] == "claude-opus-4-6"
    assert [use["contextWindow"] for use in json.loads(clients.last["out"])["modelUsage"].values()] == [window]


@every_target
def test_the_client_goes_on_in_an_export_and_that_can_be_exported_again(clients, tmp_path, to):
    first = export(story("claude").save(tmp_path, EARLIER), to=to, budget=20_000)
    clients.resume(first)
    grown = read_session(first.path)
    assert grown.findings == () and "RESUME-MARKER" in texts(grown, Kind.PROMPT)[-1]
    assert TURNS[0][0] in clients.resume(export(Path(first.path), budget=5_000))


@every_target
def test_the_resumed_agent_recalls_removed_output_through_its_own_shell(clients, tmp_path, to):
    original = "\n".join(f"line {number} of the original" for number in range(300))
    session = chat("claude", cwd=str(tmp_path))
    session.run("cat notes", original)
    for turn in range(3):
        session.prompt(f"turn {turn}")
        session.say("done")
    source = session.save(tmp_path, EARLIER)
    exported = export(source, to=to, policy="classic", budget=900, model="gpt-5.5" if to == "codex" else None)
    source.unlink()
    recall = re.search(r"ctxladder recall [0-9a-f]{12}", Path(exported.path).read_text())[0]
    before, after = clients.run_headless(exported, "Recall it.", replies=[{"when": "Recall it.", "run": recall}])
    quoted = json.dumps(original)[1:-1]
    assert quoted not in json.dumps(before)
    assert quoted in json.dumps(after)
    assert Store().forget(exported.session_id).deleted == 2  # The result, and what the export got whole.
