"""Pressure, quota and the worker: each case changes one fact about a session."""

from datetime import UTC, datetime, timedelta

import pytest

from ctxladder_core import Options, inspect_session, read_session
from tests.support.sessions import CLIENTS, EARLIER, NOW, RECORDERS, chat, inspect, load, story

every_client = pytest.mark.parametrize("client", CLIENTS)


def api_error(session, text, **fields):
    message = {"role": "assistant", "model": "<synthetic>", "content": [{"type": "text", "text": text}]}
    session.add("assistant", message=message | {"usage": {"input_tokens": 7}}, isApiErrorMessage=True, **fields)


@pytest.mark.parametrize(
    ("client", "window", "followed", "expected"),
    [
        ("codex", None, False, ("EXACT", "host", "EXACT", "HOST_NATIVE")),
        ("codex", None, True, ("ESTIMATED", "host", "ESTIMATED", "CARRIER_ESTIMATE")),
        ("claude", None, False, ("EXACT", "assumed", "ESTIMATED", "CARRIER_ESTIMATE")),
        ("claude", 100_000, False, ("EXACT", "operator", "EXACT", "HOST_NATIVE")),
        ("claude", 100_000, True, ("ESTIMATED", "operator", "ESTIMATED", "CARRIER_ESTIMATE")),
    ],
)
def test_only_the_host_s_own_figure_is_exact(tmp_path, client, window, followed, expected):
    session = chat(client)
    reported = session.tokens
    if followed:
        session.prompt("one more thing " * 100)
    pressure = inspect(session, tmp_path, window=window).report.pressure
    assert (
        pressure.tokens_precision,
        pressure.window_source,
        pressure.precision,
        pressure.source,
    ) == expected
    low, high = pressure.used_tokens_range
    assert reported < low < pressure.used_tokens < high if followed else low == high == reported
    assert f"{reported:,} tokens on line" in pressure.provenance


@every_client
def test_a_figure_from_before_a_compaction_is_no_evidence(tmp_path, client):
    session = story(client)
    session.compact("A summary.")
    pressure = inspect(session, tmp_path).report.pressure
    assert pressure.tokens_precision == "ESTIMATED" and pressure.used_tokens < 30_000


def test_the_figure_of_an_error_record_is_no_evidence(tmp_path):
    api_error(session := chat("claude"), "API Error: 500")
    assert inspect(session, tmp_path).report.pressure.used_tokens == session.tokens


@pytest.mark.parametrize(
    ("model", "tokens", "window"),
    [
        ("claude-opus-4-6", 150_000, 200_000),
        ("claude-opus-4-6", 250_000, 1_000_000),
        ("claude-opus-4-7", 150_000, 400_000),
        ("claude-unheard-of-9", 399_000, 400_000),
        ("claude-opus-5-6", 450_000, 1_000_000),
    ],
)
def test_the_assumed_window(tmp_path, model, tokens, window):
    session = chat("claude")
    session.model, session.tokens = model, tokens
    session.say("done")
    assert inspect(session, tmp_path).report.pressure.window_tokens == window


def test_the_ratio_stops_at_one_and_the_tokens_do_not(tmp_path):
    pressure = inspect(chat("claude"), tmp_path, window=1000).report.pressure
    assert pressure.utilization_ratio == 1 and pressure.used_tokens > 1000


@every_client
def test_quota_is_out_until_its_reset_or_the_next_reply(tmp_path, client):
    session = chat(client)
    session.hit_limit(NOW)
    conversation = load(session, tmp_path)
    quota = inspect_session(conversation, now=NOW).report.quota
    assert quota.exhausted and quota.resets_at == datetime(2026, 6, 9, 15, tzinfo=UTC)
    assert not inspect_session(conversation, now=quota.resets_at).report.quota.exhausted
    session.prompt("again")
    assert inspect(session, tmp_path).report.quota.exhausted
    session.say("I am back.")
    assert not inspect(session, tmp_path).report.quota.exhausted


@pytest.mark.parametrize(
    ("text", "resets_at"),
    [
        ("You've hit your limit", EARLIER + timedelta(hours=5)),
        ("API Error: 529 Overloaded", None),
        ("OAuth token has expired · Please run /login", None),
        ("Prompt is too long", None),
    ],
)
def test_only_a_usage_limit_is_quota(tmp_path, text, resets_at):
    api_error(session := chat("claude"), text)
    quota = inspect(session, tmp_path).report.quota
    assert (quota.exhausted, quota.resets_at) == (resets_at is not None, resets_at)


ENDINGS = {
    "finished": lambda session: None,
    "answered call": lambda session: (session.prompt("go"), session.run("true", "")),
    "open call": lambda session: (session.prompt("go"), session.start("deploy")),
    "limit": lambda session: (session.prompt("go"), session.hit_limit(NOW)),
    "old open call": lambda session: (session.start("deploy"), session.prompt("go"), session.say("done")),
}


@every_client
@pytest.mark.parametrize(
    ("ending", "seconds", "state", "refusal"),
    [
        ("finished", 0, "PREPARE_REQUIRED", None),
        ("limit", 0, "PREPARE_REQUIRED", None),
        ("answered call", 119, "WAIT_SAFE_BOUNDARY", "SESSION_BUSY"),
        ("answered call", 120, "PREPARE_REQUIRED", None),
        ("open call", 119, "WAIT_SAFE_BOUNDARY", "SESSION_BUSY"),
        ("open call", 120, "BLOCKED_RECONCILIATION", "UNKNOWN_EFFECT"),
        ("old open call", 0, "PREPARE_REQUIRED", None),
    ],
)
def test_the_boundary(tmp_path, client, ending, seconds, state, refusal):
    ENDINGS[ending](session := chat(client))
    conversation = read_session(session.save(tmp_path, NOW - timedelta(seconds=seconds)))
    report = inspect_session(conversation, Options(threshold=0.01), NOW).report
    assert (report.gate.state, report.export.code) == (state, refusal)
    assert (report.capsule is not None) == (state == "PREPARE_REQUIRED")
    calm = inspect_session(conversation, Options(), NOW).report
    assert (calm.gate.state, calm.export.code) == ("NOT_REQUIRED", refusal), "export ignores the threshold"
    assert inspect_session(conversation, Options(reconciled=True), NOW).report.export.allowed


@every_client
def test_a_session_with_no_reply_has_no_checkpoint(tmp_path, client):
    (session := RECORDERS[client]("test")).prompt("hello")
    assert inspect(session, tmp_path, threshold=0.01).report.gate.state == "BLOCKED_CHECKPOINT"
