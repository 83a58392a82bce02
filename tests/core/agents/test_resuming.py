"""What the sinks of Claude Code and Codex decide from the source and from their own configuration."""

import json
import os
import shlex
from pathlib import Path

import pytest

from ctxladder_core import read_session
from ctxladder_core.conversation.permissions import Permissions
from tests.support.home import agent_here
from tests.support.sessions import CLIENTS, EARLIER, chat, export, inspect
from tests.support.settings import claude_in_mode, codex_with, write_files

CLAUDE, CODEX = ".claude/settings.json", ".codex/config.toml"


def codes(findings):
    return [finding.code for finding in findings]


@pytest.mark.parametrize(
    ("source", "to", "files", "model", "window"),
    [
        ("codex", "claude", {}, None, 200_000),
        ("codex", "claude", {CLAUDE: "{"}, None, 200_000),
        ("codex", "claude", {CLAUDE: '{"model": "opus"}'}, "opus", 200_000),
        ("codex", "claude", {CLAUDE: '{"model": "a; rm -rf"}'}, None, 200_000),
        ("codex", "claude", {CLAUDE: '\ufeff{"model": "claude-opus-5-6"}'}, "claude-opus-5-6", 400_000),
        ("claude", "claude", {CLAUDE: '{"model": "haiku"}'}, "claude-opus-4-6", 200_000),
        ("claude", "claude", {CLAUDE: '{"model": "claude-opus-4-6[1m]"}'}, "claude-opus-4-6[1m]", 1_000_000),
        ("claude", "claude", {CLAUDE: '{"autoCompactWindow": 120000}'}, "claude-opus-4-6", 120_000),
        (
            "codex",
            "claude",
            {CLAUDE: '{"model": "claude-opus-4-6[1m]", "env": {"CLAUDE_CODE_DISABLE_1M_CONTEXT": 1}}'},
            "claude-opus-4-6",
            200_000,
        ),
        ("claude", "codex", {}, None, 258_400),
        ("claude", "codex", {CODEX: 'model = "gpt-6.1-sol"'}, "gpt-6.1-sol", 258_400),
        ("claude", "codex", {CODEX: "model_context_window = 100000"}, None, 95_000),
        ("claude", "codex", {CODEX: 'model = "gpt-5.5"\nmodel_context_window = 900000'}, "gpt-5.5", 258_400),
        ("codex", "codex", {CODEX: 'model = "gpt-5.5"'}, "gpt-5.6-sol", 258_400),
    ],
)
def test_the_model_and_the_window_follow_the_configuration(home, tmp_path, source, to, files, model, window):
    write_files(home, files)
    session = chat(source)
    target = inspect(session, tmp_path, to=to).context.target
    assert (target.model, target.window) == (model, window)
    flags = shlex.split(export(session.save(tmp_path, EARLIER), to=to).resume_command)
    assert [flag for flag in flags if flag.startswith("--model")] == ([f"--model={model}"] if model else [])


@pytest.mark.parametrize("first", CLIENTS)
@pytest.mark.parametrize("second", CLIENTS)
@pytest.mark.parametrize(
    ("session", "kept"),
    [
        (chat("claude"), {Permissions.ASK}),
        (claude_in_mode("plan"), {Permissions.PLAN}),
        (claude_in_mode("default"), {Permissions.ASK}),
        (claude_in_mode("a mode to come"), {Permissions.ASK}),
        (claude_in_mode("acceptEdits"), {Permissions.ACCEPT_EDITS, Permissions.ASK}),
        (claude_in_mode("bypassPermissions"), {Permissions.UNRESTRICTED}),
        (codex_with("read-only"), {Permissions.READ_ONLY, Permissions.PLAN}),
        (codex_with("workspace-write", mode="plan"), {Permissions.PLAN}),
        (codex_with("danger-full-access", approval="never"), {Permissions.UNRESTRICTED}),
    ],
)
def test_an_export_of_an_export_keeps_the_permissions(tmp_path, session, kept, first, second):
    exported = export(Path(export(session.save(tmp_path, EARLIER), to=first).path), to=second)
    assert read_session(exported.path).permissions in kept
    assert "bypass" not in exported.resume_command and "danger" not in exported.resume_command


@pytest.mark.parametrize(
    ("session", "to", "files", "flag", "findings"),
    [
        (claude_in_mode("acceptEdits"), "codex", {}, "sandbox_mode=read-only", ["PERMISSIONS_NARROWER"]),
        (codex_with("workspace-write", approval="untrusted"), "codex", {}, "=read-only", []),
        (codex_with("workspace-write"), "codex", {}, "sandbox_mode=workspace-write", []),
        (claude_in_mode("acceptEdits"), "codex", {CODEX: 'sandbox_mode = "workspace-write"'}, "=workspace-write", []),
        (claude_in_mode("dontAsk"), "claude", {}, "--permission-mode=dontAsk", []),
        (codex_with("workspace-write"), "claude", {}, "--permission-mode=acceptEdits", []),
        (codex_with("workspace-write"), "claude", {CLAUDE: '{"permissions": {"defaultMode": "plan"}}'}, "=plan", []),
        (codex_with("read-only", approval="never"), "codex", {}, "approval_policy=never", []),
    ],
)
def test_the_narrower_of_the_source_and_the_configuration_holds(home, tmp_path, session, to, files, flag, findings):
    write_files(home, files)
    assert codes(inspect(session, tmp_path, to=to).context.target.findings) == findings
    assert flag in export(session.save(tmp_path, EARLIER), to=to).resume_command


@pytest.mark.parametrize(
    ("provider", "files", "resumes", "model"),
    [
        ("ollama", {}, "ollama", "qwen3"),
        ("lab", {CODEX: "[model_providers.lab]"}, "lab", "qwen3"),
        ("openai", {CODEX: 'model_provider = "lab"'}, "lab", None),
        ("openai", {CODEX: 'model_provider = "lab"', ".codex/auth.json": "{}"}, "openai", "qwen3"),
    ],
)
def test_a_change_of_provider_is_said_before_writing(home, tmp_path, provider, files, resumes, model):
    write_files(home, files)
    session = chat("codex")
    session.records[0]["payload"]["model_provider"] = provider
    session.add("turn_context", model="qwen3")
    inspection = inspect(session, tmp_path)
    assert ("PROVIDER_CHANGED" in codes(inspection.report.findings)) == (resumes != provider)
    written = read_session(export(session.save(tmp_path, EARLIER)).path)
    assert (written.native["model_provider"], inspection.context.target.model) == (resumes, model)


@pytest.mark.parametrize(
    ("agent", "files", "loaded"),
    [
        ("claude", {"AGENTS.md": ""}, ["AGENTS.md"]),
        ("claude", {"AGENTS.md": "", "CLAUDE.md": "`@AGENTS.md` @missing.md"}, ["CLAUDE.md"]),
        ("claude", {"AGENTS.md": "@CLAUDE.md", "CLAUDE.md": "See @AGENTS.md"}, ["CLAUDE.md", "AGENTS.md"]),
        ("claude", {"CLAUDE.md": "@../private", "../private": ""}, ["CLAUDE.md"]),
        ("claude", {".claude/rules/a.md": "", ".claude/rules/b.md": "---\npaths: [x]\n---"}, [".claude/rules/a.md"]),
        ("codex", {"CLAUDE.md": "", "../AGENTS.md": ""}, []),
        ("codex", {"AGENTS.md": "", "../AGENTS.md": "", "../.git": ""}, ["../AGENTS.md", "AGENTS.md"]),
        ("codex", {"AGENTS.md": "", "../AGENTS.md": "x" * 40_000, "../.git": ""}, ["../AGENTS.md"]),
        ("codex", {"CLAUDE.md": "", f"../../{CODEX}": 'project_doc_fallback_filenames = ["CLAUDE.md"]'}, ["CLAUDE.md"]),
    ],
)
def test_the_rule_files_that_an_agent_loads(home, agent, files, loaded):
    (project := home / "code/project").mkdir(parents=True)
    write_files(project, files)
    assert [os.path.relpath(path, project) for path in agent_here(agent).rule_files(project)] == loaded


@pytest.mark.parametrize(("model", "limit"), [(None, 48_000), ("gpt-5.5", 48_000), ("qwen3", 12_000)])
def test_codex_cuts_the_results_of_an_unlisted_model_sooner(model, limit):
    assert agent_here("codex").model(model).meter.result_bytes == limit


def test_a_title_gets_a_line_of_its_own_in_the_index(home, tmp_path):
    write_files(home, {".codex/session_index.jsonl": '{"id": "earlier"}'})
    exported = export(chat("claude").save(tmp_path, EARLIER), to="codex")
    rows = map(json.loads, (home / ".codex/session_index.jsonl").read_text().splitlines())
    assert [row["id"] for row in rows] == ["earlier", exported.session_id]


@pytest.mark.parametrize("name", ["session_index.jsonl", "config.toml"])
def test_a_pipe_among_the_files_of_codex_hangs_nothing(home, tmp_path, name):
    (home / ".codex").mkdir()
    os.mkfifo(home / ".codex" / name)
    exported = export(chat("claude").save(tmp_path, EARLIER), to="codex")
    assert ("NOT_ANNOUNCED" in codes(exported.findings)) == (name == "session_index.jsonl")
