"""Damaged files give a finding and a valid session; files as people save them give the same result as clean ones."""

import codecs
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxladder_core import InputError, Kind, inspect_session, read_session
from ctxladder_core.base.files import zstd
from tests.support.api_rules import check_file
from tests.support.damage import FAULTS
from tests.support.mutations import SEEDS, exercise, mutations
from tests.support.sessions import (
    CLIENTS,
    EARLIER,
    FIXTURES,
    NOW,
    chat,
    export,
    load,
    png,
    recorded,
    texts,
    vectors,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_a_fault_is_reported_and_mended(cli, tmp_path, fault, to):
    source, out = fault.write(tmp_path), tmp_path / "out.jsonl"
    before = source.read_bytes()
    flags = ("--to", to, "--raw-history")
    printed = (
        cli("report", source, *flags).out,
        cli("export", source, *flags, "--out", out, "--reconciled").out,
    )
    assert all(any(code in text for code in fault.code.split("|")) for text in printed)
    check_file(to, out)
    carried = "\n".join(texts(read_session(out)))
    assert [text for text in fault.survives if text not in carried] == []
    assert carried.count("second output") <= 1
    # What was cut comes back from the store, to be cut again.
    again = {finding.code for finding in inspect_session(read_session(out)).report.findings}
    assert read_session(out).findings == () and (again <= {"PROJECT_MISSING"} or "RESTORED" in again)
    assert source.read_bytes() == before


@settings(max_examples=300)
@given(st.sampled_from(SEEDS).flatmap(mutations))
def test_a_mutated_session_is_refused_clearly_or_exports_validly(tmp_path_factory, data):
    exercise(data, tmp_path_factory.mktemp("case"))


FORMS = {
    "byte-order mark": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
    "no last line end": lambda data: data.rstrip(),
    "all of them": lambda data: codecs.BOM_UTF8 + b"\r\n" + data.replace(b"\n", b"\r\n\r\n"),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def facts(path):
    conversation = read_session(path)
    report = inspect_session(conversation, now=NOW).report
    return (
        texts(conversation),
        report.history,
        report.pressure.used_tokens,
        report.gate.state,
        report.findings,
    )


@every_form
@pytest.mark.parametrize(
    ("client", "case"), [("claude", "c_manual_compact"), ("codex", "h-fork"), ("codex", "h-revert")]
)
def test_a_session_as_people_save_it(tmp_path, form, client, case):
    source = recorded(client, case)
    (folder := tmp_path / "mes dossiers été 🙂").mkdir()
    for path in source.parent.glob("*.jsonl"):
        (folder / path.name).write_bytes(form(path.read_bytes()))
    assert facts(folder / source.name) == facts(source)


def test_a_compressed_fork_of_a_compressed_parent(tmp_path):
    source = recorded("codex", "h-fork")
    for path in source.parent.iterdir():
        (tmp_path / f"{path.name}.zst").write_bytes(zstd.compress(path.read_bytes()))
    assert facts(tmp_path / f"{source.name}.zst") == facts(source)


@every_form
@pytest.mark.parametrize("kind", ["inventory", "plan", "request", "capsule"])
def test_a_protocol_file_as_people_save_it(cli, tmp_path, form, kind):
    case, inventory = vectors("gate")[0], FIXTURES / "plans/inventory.json"
    data, command = {
        "inventory": (inventory.read_bytes(), ["inventory"]),
        "plan": (
            (FIXTURES / "plans/valid/evict.json").read_bytes(),
            ["plan", "check", "--inventory", inventory],
        ),
        "request": (json.dumps(case["request"], indent=2).encode(), ["gate"]),
        "capsule": (json.dumps(case["expect"]["capsule"], indent=2).encode(), ["capsule", "verify"]),
    }[kind]
    (tmp_path / "clean.json").write_bytes(data)
    (tmp_path / "saved é.json").write_bytes(form(data))
    clean = cli(*command, tmp_path / "clean.json", "--json")
    assert clean.status == 0 and cli(*command, tmp_path / "saved é.json", "--json") == clean


@pytest.mark.parametrize("client", CLIENTS)
def test_a_line_separator_inside_a_string_is_only_a_character(tmp_path, client):
    (session := chat(client)).prompt("one\u2028two\x85three")
    path = tmp_path / session.file_name()
    path.write_bytes(b"".join(session.lines(EARLIER)).replace(rb"\u2028", "\u2028".encode()))
    assert texts(read_session(export(path).path), Kind.PROMPT)[-1] == "one\u2028two\x85three"


def test_utf16_is_refused_with_its_cause(tmp_path):
    (path := tmp_path / "s.jsonl").write_text(recorded("claude", "a_plain_chat").read_text(), "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        read_session(path)


def test_a_rollback_undoes_its_turns_and_their_compaction(tmp_path):
    session = chat("codex")
    session.prompt("a mistake")
    session.compact("of the mistake")
    session.add("event_msg", type="thread_rolled_back", num_turns=2)
    assert texts(load(session, tmp_path), Kind.PROMPT, Kind.SUMMARY) == ["first prompt"]


def test_subagent_traffic_is_not_its_parent_s_history(tmp_path):
    session = chat("claude")
    session.user("a subagent's task", isSidechain=True)
    assert texts(load(session, tmp_path), Kind.PROMPT) == ["first prompt", "second prompt"]


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize("client", CLIENTS)
def test_an_id_or_a_cwd_never_leads_outside_the_client_s_folder(tmp_path, home, client, to):
    session = chat(client, cwd="/../../../escape")
    path = tmp_path / "s.jsonl"
    path.write_bytes(b"".join(session.lines(EARLIER)).replace(session.id.encode(), b"../../../escape"))
    assert Path(export(path, to=to).path).resolve().is_relative_to(home / f".{to}")
    assert not list(home.parent.glob("escape*"))


def test_a_prompt_that_is_typed_again_after_the_clock_went_back_is_no_duplicate(tmp_path):
    session = chat("codex")
    again = (line.replace(b"2026-06-09T", b"2026-06-08T") for line in session.lines(EARLIER)[1:6])
    (path := tmp_path / "s.jsonl").write_bytes(b"".join([*session.lines(EARLIER), *again]))
    assert texts(read_session(path), Kind.PROMPT) == ["first prompt", "second prompt", "first prompt"]


def test_an_unreadable_parent_does_not_cost_the_fork(tmp_path):
    source = recorded("codex", "h-fork")
    for path in source.parent.iterdir():
        (tmp_path / (path.name + ".zst" * (path != source))).write_bytes(path.read_bytes())
    assert [finding.code for finding in read_session(tmp_path / source.name).findings] == ["MISSING_PARENT"]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_torn_first_line_costs_only_itself(tmp_path, client):
    (path := tmp_path / "s.jsonl").write_bytes(b"".join([b"{\n", *chat(client).lines(EARLIER)]))
    assert texts(read_session(path), Kind.PROMPT) == ["first prompt", "second prompt"]


@pytest.mark.parametrize(
    ("client", "prompt"),
    [
        ("claude", "<ide_selection>x = 1</ide_selection>\nNever push to main."),
        *((client, "[ctxladder cleared this output] What was here?") for client in CLIENTS),
    ],
)
def test_a_prompt_that_starts_like_a_note_is_still_the_person_s(tmp_path, client, prompt):
    (session := chat(client)).prompt(prompt)
    assert texts(load(session, tmp_path), Kind.PROMPT)[-1] == prompt


def test_an_image_in_a_queued_prompt_is_carried(tmp_path):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(9, 9)}}
    session = chat("claude")
    session.add("attachment", attachment={"type": "queued_command", "prompt": [{"type": "text", "text": "See"}, image]})
    assert png(9, 9) in Path(export(session.save(tmp_path, EARLIER)).path).read_text()


def test_codex_gets_its_own_namespaces_and_phases_back(tmp_path):
    session = chat("codex")
    session.item(type="function_call", name="wait", namespace="agents", call_id="call_x", arguments="{}")
    session.finish("call_x", "done")
    session.item(
        type="message", role="assistant", phase="final_answer", content=[{"type": "output_text", "text": "So."}]
    )
    written = Path(export(session.save(tmp_path, EARLIER)).path).read_text()
    assert '"namespace":"agents"' in written and '"phase":"final_answer"' in written
