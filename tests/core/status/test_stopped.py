"""Sessions that have stopped: the inputs in `fixtures/faults`, and what each agent leaves when it gets no answer."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from ctxladder_core import Options, inspect_session, read_session
from ctxladder_core.usecases.inspect import rescue_options
from ctxladder_core.usecases.prepare import judge_source
from ctxladder_core.usecases.triage import latest_quotas, list_sessions
from tests.support import gemini, opencode, pi
from tests.support.faults import FAULTY, ending_in, fail, report_after
from tests.support.home import agent_here, here
from tests.support.machine import install
from tests.support.sessions import CLIENTS, EARLIER, NOW, chat, export, inspect, story
from tests.support.settings import write_files


def messages(report):
    return " ".join(finding.message for finding in report.findings)


@pytest.mark.parametrize(("name", "window"), [("too-long-unrecognised", 64_000), ("window-not-taken", 32_768)])
def test_a_default_export_fits_the_window_that_the_server_named(name, window):
    report = report_after(FAULTY[name])
    assert (report.diagnosis.objection, report.diagnosis.window) == ("too-long", window)
    assert report_after(export(FAULTY[name]).path).pressure.used_tokens <= 0.65 * window


@pytest.mark.parametrize(
    ("name", "resets_at"),
    [("reset-after", "2036-01-11T04:13:05Z"), ("reset-chatgpt", "2036-01-13T07:10:30Z"), ("short-wait", None)],
)
def test_the_reset_is_the_one_that_the_notice_names(name, resets_at):
    quota = report_after(FAULTY[name]).quota.to_json()
    assert (quota["exhausted"], quota["resetsAt"], quota["resetAssumed"]) == (bool(resets_at), resets_at, False)


def test_a_long_context_that_the_plan_does_not_pay_for_is_no_quota():
    report = report_after(FAULTY["long-context-tier"])
    assert (report.quota.exhausted, report.diagnosis.objection) == (False, "too-long")


@pytest.mark.parametrize("tokens", [30_000, 450_000])
def test_the_cure_for_that_drops_the_suffix_and_fits_the_usual_window(home, tmp_path, tokens):
    write_files(home, {".claude/settings.json": '{"model": "claude-opus-4-6[1m]"}'})
    session = chat("claude")
    session.model, session.tokens = "claude-opus-4-6", tokens
    session.say("The last answer.")
    assert "--model=claude-opus-4-6[1m]" in export(session.save(tmp_path, EARLIER)).resume_command
    fail(session, "API Error: Usage credits required for 1M context", "rate_limit", apiErrorStatus=429)
    exported = export(path := session.save(tmp_path, EARLIER))
    assert report_after(path).diagnosis.cure == "yes" and exported.context.window_tokens == 200_000
    assert "--model=claude-opus-4-6 " in exported.resume_command and "[1m]" not in Path(exported.path).read_text()


@pytest.mark.parametrize(("name", "line"), [("nameless-call", 6), ("recording-refused", 8)])
def test_the_record_that_is_refused_is_named_and_cured(name, line):
    diagnosis, written = report_after(FAULTY[name]).diagnosis, Path(export(FAULTY[name]).path).read_text()
    assert (diagnosis.cause.line, diagnosis.cure) == (line, "yes")
    assert '"name":""' not in written and "audio/mpeg" not in written


@pytest.mark.parametrize(
    "error",
    [
        "400 messages.1.content.0.tool_use.name: String should have at least 1 character",
        "400 function_response.name: Name cannot be empty.",
        "Validation error: Member must have length greater than or equal to 1",
        "Provider returned error",
    ],
)
def test_a_call_without_a_name_is_the_cause_in_any_words(tmp_path, error):
    *records, last = FAULTY["nameless-call"].read_text().splitlines()
    (last := json.loads(last))["message"]["errorMessage"] = error
    (path := tmp_path / "session.jsonl").write_text("\n".join([*records, json.dumps(last), ""]))
    diagnosis = report_after(path).diagnosis
    assert (diagnosis.cause.line, diagnosis.cure) == (6, "yes")


def test_a_compaction_loop_and_a_policy_are_called_what_they_are():
    loop, policy = report_after(FAULTY["thrashing"]), report_after(FAULTY["policy-refusal"])
    assert "compaction" in loop.diagnosis.headline and "as invalid" not in messages(loop) + messages(policy)
    assert "policy" in policy.diagnosis.headline and policy.diagnosis.cure == "no"


def test_an_error_that_keeps_coming_is_counted():
    report = report_after(FAULTY["repeated-failure"])
    assert (report.verdict, report.failure.persists) == ("failed", True) and "5 requests" in messages(report)


def test_a_compaction_that_keeps_failing_is_counted_once_for_each_turn(cli, tmp_path):
    session, error = chat("codex"), "Error running remote compact task: stream disconnected before completion"
    for _ in range(4):
        session.prompt("go on")
        session.add("event_msg", type="error", message=error)
        fail(session, error)
    assert "The last 4 compactions failed" in messages(inspect(session, tmp_path).report)
    assert "ctxladder go" in cli("status", session.save(tmp_path, EARLIER)).out


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("then", "stands"),
    [
        (lambda session: session.prompt("hello?"), True),
        (lambda session: session.say("I am back."), False),
        (lambda session: session.compact("All so far."), False),
        (lambda session: session.hit_limit(NOW), False),
    ],
)
def test_a_failure_stands_until_the_server_answers(tmp_path, client, then, stands):
    fail(session := chat(client), "Connection error.")
    then(session)
    assert (inspect(session, tmp_path).report.verdict == "failed") == stands


def test_the_clients_own_retries_are_a_failure_once_it_has_gone_quiet(tmp_path):
    (session := chat("claude")).prompt("third prompt")
    for _ in range(5):
        session.add("system", subtype="api_error", error={"formatted": "Unable to connect to API (ECONNRESET)"})
    path = session.save(tmp_path, EARLIER)
    assert report_after(path, seconds=30).verdict == "busy"
    assert (report_after(path).failure.count, report_after(path).verdict) == (1, "failed")


def test_a_secret_in_the_servers_words_is_masked(cli, tmp_path):
    token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3lM6"
    for error in ("Connection error.", "You've hit your limit.", "403"):
        path = ending_in(f"{error} {token}", "pi", tmp_path)
        assert error in (said := cli("status", path, "--json").out) and token not in said


def test_claudes_own_figure_of_the_reset_counts(tmp_path):
    limits = {"resetsAt": (NOW + timedelta(days=2)).timestamp(), "rateLimitType": "seven_day_opus"}
    fail(session := chat("claude"), "You've hit your limit", "rate_limit", quotaLimits=limits)
    quota = inspect(session, tmp_path).report.quota
    assert (quota.resets_at, quota.model) == (NOW + timedelta(days=2), "opus")


def test_a_limit_on_one_model_leaves_the_agent_its_others(home, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (opus := chat("claude")).model = "claude-opus-4-8"
    opus.say("The last answer.")
    fail(opus, "You've hit your Opus limit · resets 3pm (UTC)", "rate_limit")
    (codex := chat("codex")).hit_limit(NOW)
    opus, codex = (read_session(install(home, session, EARLIER)) for session in (opus, codex))

    def is_warned(source, **options):
        findings = inspect_session(source, Options(to="claude", **options), NOW).report.findings
        return "QUOTA_OUT" in [finding.code for finding in findings]

    assert is_warned(opus) and is_warned(codex, model="opus")
    assert not is_warned(opus, model="sonnet") and not is_warned(codex)
    assert rescue_options(judge_source(codex, Options(), NOW, here()), Options()).to == "claude"


def test_a_reply_in_another_session_shows_that_the_agent_has_credit_again(home):
    fail(unpaid := chat("claude"), "Credit balance is too low")
    install(home, unpaid, NOW - timedelta(days=9))
    assert len(latest_quotas(list_sessions(NOW))) == 1
    (paid := chat("claude")).id = "later"
    install(home, paid, EARLIER)
    assert latest_quotas(list_sessions(NOW)) == []


def test_a_separate_quota_does_not_hide_the_main_one(cli, home):
    (session := story("codex")).use_quota(92, datetime.now(UTC))
    for _ in range(300):
        session.prompt("go on " * 200)
        session.say("done")
        spark = {
            "limit_id": "codex_other",
            "limit_name": "Spark",
            "primary": {"used_percent": 0, "window_minutes": 300},
        }
        session.add("event_msg", type="token_count", info=None, rate_limits=spark)
    path = install(home, session, datetime.now(UTC) - timedelta(minutes=5))
    assert "92% of 5h, 0% of 5h (Spark)" in cli("status", path).out
    summary = agent_here("codex").summary(path) or read_session(path)
    assert [window.used_percent for window in summary.quota_windows] == [92, 0]


def test_opencode_is_not_busy_while_it_waits_out_a_limit(tmp_path):
    document = opencode.failing(2, "Slow down", 429, 7_200_000, "provider.rate-limit")
    *_, reply, _ = document["messages"]
    reply["retry"] = {"error": reply.pop("error")}
    del document["messages"][-1], reply["finish"], reply["time"]["completed"]
    report = report_after(opencode.saved(document, tmp_path), seconds=10)
    assert (report.verdict, report.export.allowed) == ("quota out", True)


@pytest.mark.parametrize("version", [1, 2])
def test_an_empty_reply_is_no_answer(tmp_path, version):
    document = opencode.recorded(version, "c-quota")
    reply = document["messages"][-1]["info"] if version == 1 else document["messages"][-2]
    del reply["error"]
    reply.pop("finish", None)
    document["messages"] = document["messages"][: -1 if version == 2 else None]
    assert report_after(opencode.saved(document, tmp_path), seconds=10).verdict == "no answer"


def test_a_prompt_that_waits_is_not_said_to_be_running(cli, tmp_path):
    session = gemini.Session()
    session.prompt("first prompt")
    session.reply("first answer")
    session.prompt("second prompt")
    early, late = (report_after(session.save(tmp_path), minutes=minutes) for minutes in (1, 3))
    assert (early.verdict, late.verdict) == ("busy", "no answer")
    assert "stopped without an answer" in cli("status", session.save(tmp_path)).out


def test_a_mistyped_command_of_the_client_is_no_failed_request(tmp_path):
    session = gemini.Session()
    session.prompt("first prompt")
    session.reply("first answer")
    session.message("error", "Unknown command: /hlep")
    session.message("error", "MCP server github: 401 Unauthorized")
    assert report_after(session.save(tmp_path)).verdict == "fine"


@pytest.mark.parametrize("to", ["claude", "codex", "gemini", "pi", "opencode", "opencode1"])
def test_an_export_of_an_open_request_has_not_stopped(tmp_path, to):
    assert report_after(export(ending_in("Connection error.", "claude", tmp_path), to=to).path).verdict == "fine"


def test_a_reply_that_had_no_room_is_too_long(tmp_path):
    session = pi.Session()
    session.prompt("first prompt")
    session.reply(stopReason="length", usage={"input": 131_072, "output": 0})
    assert report_after(session.save(tmp_path)).diagnosis.window == 131_072


@pytest.mark.parametrize(("days", "way_out"), [(None, "claude"), (40, "claude"), (20, "gemini")])
def test_gemini_is_a_way_out_only_if_it_was_used_lately(cli, home, monkeypatch, days, way_out):
    monkeypatch.setenv("PATH", "")
    (home / ".gemini/tmp").mkdir(parents=True)
    if days:
        used = gemini.Session()
        used.prompt("first prompt")
        used.reply("first answer", timestamp=(datetime.now(UTC) - timedelta(days=days)).isoformat())
        used.save(home / ".gemini/tmp/shop/chats")
    (session := chat("claude")).hit_limit(datetime.now(UTC))
    assert cli("go", install(home, session, datetime.now(UTC)), "--dry-run", "--json").json["agent"] == way_out


@pytest.mark.parametrize("client", CLIENTS)
def test_a_limit_shows_that_the_login_works_and_outlasts_a_later_failure(cli, tmp_path, client):
    session = chat(client)
    for error in ("401 invalid api key", "Credit balance is too low", "529 Overloaded"):
        session.prompt("go on")
        fail(session, error)
    for command in ("status", "report"):
        assert "It said: Credit balance" in cli(command, session.save(tmp_path, EARLIER)).out
