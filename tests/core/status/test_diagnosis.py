"""What causes a refusal, and whether a default export is rid of that cause."""

import json
import re
from pathlib import Path

import pytest

from ctxladder_core import InputError, Kind, Options, inspect_session, read_session, redact_session
from ctxladder_core.agents.claude import notices
from tests.support.api_rules import check_file
from tests.support.damage import add_image
from tests.support.faults import FAULTY, OTHER_BRANCH, fail
from tests.support.sessions import CLIENTS, EARLIER, NOW, chat, export, inspect, load, png, story, texts
from tests.support.settings import with_recorded_provider

every_client = pytest.mark.parametrize("client", CLIENTS)


@pytest.mark.parametrize(
    ("client", "text", "code", "exhausted"),
    [
        ("claude", "API Error: 429 rate limit of 30,000 input tokens per minute", "rate_limit", False),
        ("claude", "Something is wrong with your account.", "billing_error", True),
        ("claude", "Your seat type doesn't include extra usage", None, True),
        ("codex", "exceeded retry limit, last status: 429 Too Many Requests", None, False),
        ("codex", "Add credits to continue.", "usage_limit_exceeded", True),
    ],
)
def test_quota_is_out_only_when_it_is(tmp_path, client, text, code, exhausted):
    fail(session := chat(client), text, code)
    report = inspect(session, tmp_path).report
    assert (report.quota.exhausted, report.diagnosis) == (exhausted, None)


@every_client
@pytest.mark.parametrize(
    ("then", "stands"),
    [
        (lambda session: None, True),
        (lambda session: session.prompt("hello?"), True),
        (lambda session: session.hit_limit(NOW), True),
        (lambda session: session.say("I am back."), False),
        (lambda session: session.compact("All so far."), False),
    ],
)
def test_a_refusal_stands_until_a_request_succeeds(tmp_path, client, then, stands):
    fail(session := chat(client), "API Error: 400 something new")
    then(session)
    report = inspect(session, tmp_path).report
    assert (report.diagnosis is not None) == ("REQUEST_REFUSED" in codes(report)) == stands


def test_a_refusal_that_was_rewound_no_longer_stands(tmp_path):
    session = chat("claude")
    before = session.records[-1]["uuid"]
    session.prompt("with a bad image")
    fail(session, "API Error: 400 Could not process image")
    session.user("without it", parentUuid=before)
    assert load(session, tmp_path).refused is None


@every_client
def test_the_image_that_the_server_never_accepted_is_withheld(tmp_path, client):
    session = chat(client)
    add_image(session, accepted := png(40, 40))
    add_image(session, refused := png(50, 50))
    line = next(line for line, record in enumerate(session.records, 1) if refused in json.dumps(record))
    del session.records[line:]
    fail(session, "API Error: 400 Could not process image")
    diagnosis = inspect(session, tmp_path).report.diagnosis
    written = Path(export(session.save(tmp_path, EARLIER)).path).read_text()
    assert (diagnosis.cause.line, diagnosis.cure) == (line, "yes")
    assert accepted in written and refused not in written


@every_client
def test_a_call_whose_id_the_server_quotes_is_the_cause(tmp_path, client):
    session = chat(client)
    session.start("another without a result")
    call = session.start("deploy")
    fail(session, f"No tool output found for function call {call}.")
    cause = inspect(session, tmp_path).report.diagnosis.cause
    assert "deploy" in json.dumps(session.records[cause.line - 1])


@pytest.mark.parametrize(
    ("build", "text", "cure"),
    [
        (story, "prompt is too long: 210000 tokens > 60000 maximum", "yes"),
        (chat, "Prompt is too long", "perhaps"),
        (chat, "API Error: 400 something new", "perhaps"),
        (chat, "Login expired · Please run /login", "no"),
    ],
)
def test_a_cure_is_promised_only_where_it_is_known(tmp_path, build, text, cure):
    fail(session := build("claude"), text)
    assert inspect(session, tmp_path).report.diagnosis.cure == cure


def test_the_server_s_words_are_unwrapped_and_masked(tmp_path):
    fail(session := chat("codex"), json.dumps({"error": {"message": f"Invalid value: sk-{'a1' * 16}"}}))
    said = inspect(session, tmp_path).report.diagnosis.server_message
    assert said.startswith("Invalid value") and "a1a1" not in said


@pytest.mark.parametrize("opening", notices.NO_SUMMARY)
def test_a_notice_is_never_a_summary_but_a_summary_may_quote_one(tmp_path, opening):
    for summary, rejected in ((f"{opening} …", True), (f"The client said: {opening} …", False)):
        (session := chat("claude")).compact(summary)
        assert load(session, tmp_path).compactions[-1].rejected == rejected


def codes(report):
    return [finding.code for finding in report.findings]


def report_on(name):
    return inspect_session(read_session(FAULTY[name]), Options(expects_project=False)).report


def exported_text(name):
    exported = export(FAULTY[name])
    check_file(exported.context.target, Path(exported.path))
    return Path(exported.path).read_text()


def test_usage_that_sums_several_requests_counts_only_the_last():
    report = report_on("advisor-usage")
    assert (report.pressure.used_tokens, report.gate.state) == (181_222, "NOT_REQUIRED")


@pytest.mark.parametrize(
    ("name", "objection", "line", "cause"),
    [
        ("ciphertext-refused", "ciphertext", 21, 9),
        ("oversized-arguments", "oversized-input", 9, 6),
        ("undiagnosed-refusal", "invalid", 9, 6),
    ],
)
def test_a_refusal_is_traced_to_its_record_even_in_a_redacted_copy(tmp_path, name, objection, line, cause):
    for path in (FAULTY[name], *redact_session(FAULTY[name], tmp_path / "copy.jsonl")):
        report = inspect_session(read_session(path)).report
        found = report.diagnosis
        assert (found.objection, found.line, found.cause.line, found.cure) == (objection, line, cause, "yes")
        assert "REQUEST_REFUSED" in codes(report)


def test_refused_ciphertext_gives_way_to_the_raw_history(home):
    with_recorded_provider(home)
    written = exported_text("ciphertext-refused")
    assert "encrypted_content" not in written and "The hives are numbered one to nine." in written


def test_an_oversized_input_is_cut_and_keeps_its_result(home):
    with_recorded_provider(home)
    conversation = read_session(export(FAULTY["oversized-arguments"], budget=1_000_000).path)
    assert all(len(text) <= 1_048_576 for text in texts(conversation, Kind.CALL))
    assert texts(conversation, Kind.RESULT) == ["hi"]


def test_an_invalid_record_is_left_out(home):
    with_recorded_provider(home)
    assert "fern moss" not in exported_text("undiagnosed-refusal")


def test_an_error_that_was_stored_as_the_summary_is_rejected():
    report = report_on("error-as-summary")
    assert "REJECTED_SUMMARY" in codes(report) and report.context.kind == "raw-history"
    assert "Use metric units throughout." in exported_text("error-as-summary")


def test_a_whole_record_behind_a_torn_one_is_recovered():
    assert [(finding.code, finding.line) for finding in report_on("spliced-records").findings] == [
        ("SPLICED_RECORDS", 3)
    ]
    assert "Use cedar, never pine." in exported_text("spliced-records")


def test_the_flag_in_the_finding_exports_the_other_branch(cli, tmp_path):
    (finding,) = report_on("stale-branch").findings
    assert finding.code == "ABANDONED_BRANCH" and "5 turns" in finding.message
    flag = re.search("`(.*)`", finding.message)[1].split()
    assert cli("export", FAULTY["stale-branch"], *flag, "--out", tmp_path / "out.jsonl").status == 0
    assert texts(read_session(tmp_path / "out.jsonl"), Kind.REPLY)[:6] == ["Started.", *OTHER_BRANCH]
    assert "Wrote chapter 4." in cli("inventory", FAULTY["stale-branch"], *flag).out


@pytest.mark.parametrize(("undone", "redone", "reported"), [(1, 1, False), (2, 2, False), (2, 1, True), (3, 9, True)])
def test_an_everyday_rewind_is_no_finding(tmp_path, undone, redone, reported):
    session = chat("claude")
    fork = session.records[-1]["uuid"]
    for turns in (undone, redone):
        for turn in range(turns):
            session.user("go on", **({} if turn else {"parentUuid": fork}))
            session.say("done")
    assert bool(load(session, tmp_path).findings) == reported


@pytest.mark.parametrize(
    ("name", "leaf", "cause"),
    [
        ("stale-branch", "nothing", "0 records"),
        ("stale-branch", "", "0 records"),
        ("ciphertext-refused", "1", "no branches"),
    ],
)
def test_a_leaf_that_names_no_one_record_is_refused(name, leaf, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_session(FAULTY[name], leaf=leaf)
