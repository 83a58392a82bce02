"""Where, and as what, a new session resumes."""

from datetime import timedelta
from pathlib import Path

import pytest

from ctxladder_core import InputError, Options, inspect_session, list_sessions, locate_session, read_session
from ctxladder_core.status.standing import Figures, QuotaUse
from ctxladder_core.store.figures import keep_figures
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.targets import offered_targets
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


def test_the_default_budget_stays_near_the_source_s_size(tmp_path):
    small, large = (
        inspect(session, tmp_path, to="claude", model="claude-opus-4-7").report
        for session in (chat("codex"), story("codex", slice(4)))
    )
    assert small.context.budget_tokens == 40_000 < large.context.budget_tokens == int(1.5 * large.pressure.used_tokens)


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
