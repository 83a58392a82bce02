"""Where, and as what, a new session resumes."""

from datetime import timedelta
from pathlib import Path

import pytest

from ctxladder_core import InputError, Options, inspect_session, list_sessions, locate_session, read_session
from ctxladder_core.status.standing import Figures, QuotaUse
from ctxladder_core.store.figures import keep_figures
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.options import budget_typed
from ctxladder_core.usecases.targets import offered_targets
from tests.support.histories import noise
from tests.support.home import here
from tests.support.machine import install
from tests.support.sessions import (
    CLIENTS,
    EARLIER,
    FIXTURES,
    NOW,
    RECORDERS,
    chat,
    export,
    inspect,
    load,
    status_now,
    story,
)


def codes(report):
    return [finding.code for finding in report.findings]


@pytest.mark.parametrize(
    ("to", "model", "budget"),
    [("codex", None, 258_400 // 4), ("claude", "claude-haiku-4-5", 50_000), ("claude", "claude-opus-4-7", 80_000)],
)
def test_the_default_budget_is_a_quarter_of_the_window_and_at_most_80k(tmp_path, to, model, budget):
    small, large = (inspect(each, tmp_path, to=to, model=model).context for each in (chat("codex"), story("codex")))
    assert (small.kind, large.kind) == ("ready", "shrunk")
    assert large.tokens_after <= large.budget_tokens == small.budget_tokens == budget


def test_a_document_gets_more_since_its_reader_may_have_no_shell(tmp_path):
    context = inspect(story("codex"), tmp_path, to="markdown").report.context
    assert context.budget_tokens == 0.6 * context.window_tokens and context.gain.endswith("k tokens")


def test_the_small_default_is_no_reason_to_refuse_a_long_last_prompt(tmp_path):
    (session := story("codex", slice(2))).prompt(noise(1, 40_000))
    report = inspect(session, tmp_path).report
    assert report.export.allowed and report.context.tokens_after > 258_400 // 4
    assert inspect(session, tmp_path, budget=258_400 // 4).report.export.code == "UNFITTABLE"


def test_what_the_person_gets_includes_the_overhead_and_is_marked_as_an_estimate(tmp_path):
    inspection = inspect(story("codex"), tmp_path, **budget_typed(" Brief"))
    context, per_turn = inspection.report.context, inspection.report.growth.tokens_per_turn
    start = context.start_ratio * context.window_tokens
    assert context.budget_tokens == 12_000 and start > inspection.target.meter.overhead + 10_000
    assert 0 < context.turns_left <= (context.window_tokens - start) / per_turn
    shares = f"~{inspection.report.pressure.utilization_ratio:.0%} → ~{context.start_ratio:.0%} full"
    assert context.gain == f"{shares}, room for about {context.turns_left} turns"


@pytest.mark.parametrize("name", ["全角\u3000space", "no\u00a0break", "👩\u200d💻"])
@pytest.mark.parametrize("client", CLIENTS)
def test_an_unusual_folder_is_the_one_that_resumes(cli, tmp_path, client, name):
    (folder := tmp_path / name).mkdir()
    assert f"cd '{folder}' && " in cli("export", chat(client, cwd=str(folder)).save(tmp_path, EARLIER)).out


def test_cwd_moves_the_session(tmp_path):
    source = chat("claude").save(tmp_path, EARLIER)
    assert read_session(export(source, cwd=str(tmp_path)).path).cwd == str(tmp_path)
    with pytest.raises(InputError, match="missing"):
        export(source, cwd=str(tmp_path / "missing"))


def test_a_folder_that_no_command_can_name_is_reported(tmp_path):
    assert "FOLDER_UNUSABLE" in codes(inspect(chat("claude", cwd="/tmp/a\x1bb"), tmp_path).report)


@pytest.mark.parametrize(
    ("files", "to", "carried"),
    [
        ({"CLAUDE.md": "Use tabs."}, "codex", ["Use tabs."]),
        ({"CLAUDE.md": "\ufeffUse tabs.\r\nAlways.\r\n"}, "codex", ["Use tabs.\nAlways."]),
        ({"CLAUDE.md": "Use tabs."}, "claude", []),
        ({"AGENTS.md": "Use tabs."}, "codex", []),
        ({"CLAUDE.md": "Use tabs.", "AGENTS.md": "Use tabs.\n"}, "codex", []),
        ({"CLAUDE.md": "Use tabs.", "AGENTS.md": "Be brief."}, "codex", ["Use tabs."]),
        ({"CLAUDE.md": "\n"}, "codex", []),
    ],
)
def test_only_rules_that_the_target_would_miss_are_carried(tmp_path, files, to, carried):
    (project := tmp_path / "project").mkdir()
    for name, text in files.items():
        (project / name).write_bytes(text.encode())
    target = inspect(chat("claude", cwd=str(project)), tmp_path, to=to).context.target
    assert [rule.text for rule in target.rules] == carried


def test_a_target_whose_quota_is_out_is_warned_of_and_not_offered(home, tmp_path):
    install(home, chat("claude"), EARLIER)
    (out := chat("codex")).hit_limit(NOW)
    install(home, out, NOW)
    conversation = load(chat("claude"), tmp_path)
    for now, is_out in ((NOW, True), (NOW + timedelta(days=1), False)):
        assert ("QUOTA_OUT" in codes(inspect_session(conversation, Options(to="codex"), now).report)) == is_out
        assert ("codex" in offered_targets(status_now(conversation, now), SessionIndex(here()))) != is_out


def test_only_installed_agents_are_offered(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    install(home, chat("claude"), EARLIER)
    (tmp_path / "gemini").touch(0o700)
    status = status_now(load(chat("claude"), tmp_path))
    assert offered_targets(status, SessionIndex(here())) == ["claude", "markdown", "gemini"]


def test_the_report_and_export_agree_on_a_list_of_messages(cli):
    path = FIXTURES / "messages/openai.jsonl"
    allowance, refusal = cli("report", path, "--json").json["export"], cli("export", path, "--json")
    assert (allowance["allowed"], allowance["code"]) == (False, refusal.code) and refusal.status == 2


def test_last_is_the_latest_session_of_this_folder(cli, home, tmp_path, monkeypatch):
    (inner := tmp_path / "project/src").mkdir(parents=True)
    paths = []
    for age, (client, folder) in enumerate([("claude", tmp_path / "other"), *((c, inner.parent) for c in CLIENTS)]):
        session = RECORDERS[client](f"session {age}", str(folder))
        session.prompt(f"prompt {age}")
        session.say("Done.")
        paths.append(install(home, session, EARLIER - timedelta(minutes=age)))
    for folder in (inner.parent, inner):
        monkeypatch.chdir(folder)
        assert locate_session("last") == paths[1]
    assert Path(cli("report", "--json").json["session"]["path"]) == paths[1]
    assert "this project's work: prompt 1" in cli("export").out
    monkeypatch.chdir(tmp_path)
    assert cli("report", "--json").code == "NOT_FOUND"


def test_the_status_line_s_figures_are_shown_as_the_agent_s_with_their_age(home, tmp_path):
    path = install(home, session := chat("claude"), EARLIER)
    seen = EARLIER.timestamp()
    keep_figures(here(), "claude", session.id, Figures(seen, 21_000, 500_000, (QuotaUse(300, 42.0, seen + 3600),)))
    for found in (inspect_session(read_session(path), now=NOW).report, *list_sessions(NOW)):
        pressure, quota = found.pressure, found.quota
        assert (pressure.window_tokens, pressure.window_source, quota.windows[0].used_percent) == (500_000, "host", 42)
        assert pressure.window_observed_at == quota.windows_observed_at == EARLIER
