"""Which limits and settings a new session takes over, and when an export is refused for one that it cannot."""

import itertools
import json
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctxladder_core import Options, export_session, inspect_session, read_session, target_for
from ctxladder_core.base import files
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.usecases.inheritance import remember_agreement
from tests.support import opencode
from tests.support.exports import codes
from tests.support.home import agent_here, here
from tests.support.sessions import EARLIER, SAMPLES, chat, export, load
from tests.support.settings import (
    READER,
    TIGHT,
    claude_in_mode,
    claude_rules,
    codex_recorded,
    codex_with,
    write_files,
)

TARGETS = ("claude", "codex", "opencode", "opencode1", "gemini", "pi")
CONFIG, OPENCODE = ".codex/config.toml", "config/opencode/opencode.json"


@pytest.fixture
def project(home):
    (folder := home / "code/shop").mkdir(parents=True)
    (folder / ".git").mkdir()
    return folder


def restrictions(agent, project, /, **native):
    return [str(each).replace(str(Path.home()), "~") for each in agent_here(agent).restrictions(native, project)]


def trusting(project):
    return f'[projects."{project}"]\ntrust_level = "trusted"\n'


def overrides(exported):
    words = shlex.split(exported.resume_command)
    return dict(value.split("=", 1) for flag, value in itertools.pairwise(words) if flag == "-c")


def state(path, **stated):
    """Codex records a turn with these settings."""
    with Path(path).open("a") as file:
        print(json.dumps({"timestamp": "2099-01-01T00:00:00Z", "type": "turn_context", "payload": stated}), file=file)


@pytest.mark.parametrize(
    ("rule", "means"),
    [
        ("Read(./secrets/**)", ["no reading `**/secrets`"]),
        ("Read(.env)", ["no reading `**/.env`"]),
        ("Read(/.env)", ["no reading `.env`"]),
        ("Read(config/*.pem)", ["no reading `config/*.pem`"]),
        ("Read(~/.ssh/**)", ["no reading `~/.ssh`"]),
        ("Read(//etc/shadow)", ["no reading `/etc/shadow`"]),
        ("Read(../other/**)", ["no reading `~/code/other`"]),
        ("Write(/dist/**)", ["no editing `dist`"]),
        ("Edit", ["no editing files"]),
        (" Bash(git push:*) ", ["no running `git push *`"]),
        ("Bash(echo (a))", ["no running `echo (a)`"]),
        ("WebFetch(domain:*.example.com)", ["no fetching from `example.com`"]),
        ("mcp__tracker__*", ["no using the MCP tools `tracker`"]),
        ("mcp__tracker__delete", ["no using the MCP tools `tracker/delete`"]),
        ("Read(!.env.example)", []),
        ("TodoWrite", []),
    ],
)
def test_what_a_rule_of_claude_means(project, rule, means):
    claude_rules(project, deny=[rule])
    assert restrictions("claude", project) == means


@pytest.mark.parametrize(
    "name",
    [
        ".claude/settings.json",
        ".claude/remote-settings.json",
        "code/shop/.claude/settings.local.json",
        "system/claude/managed-settings.json",
        "system/claude/managed-settings.d/10-security.json",
    ],
)
def test_the_rules_of_every_settings_file_add_up(home, project, name):
    claude_rules(project, ask=["WebSearch"])
    write_files(home, {name: '\ufeff{"permissions": {"deny": ["Bash(rm *)"]}}\r\n'})
    assert set(restrictions("claude", project)) == {"ask before searching the web", "no running `rm *`"}


@pytest.mark.parametrize(
    "tools", ["tools: Read, Grep", 'tools: ["Read", "Grep"]', "tools:\r\n  - Read\r\n  - Grep # Bash"]
)
def test_an_agent_is_kept_from_what_it_does_not_list(project, tools):
    write_files(project, {".claude/agents/team/a.md": READER.replace("tools: Read, Grep", tools)})
    assert restrictions("claude", project, agent="reader") == [
        *("no editing files", "no running commands", "no fetching from the web"),
        *("no searching the web", "no using MCP tools"),
    ]


@pytest.mark.parametrize(
    ("agent", "files", "means"),
    [
        ("codex", {CONFIG: f'default_permissions = "tight"{TIGHT}'}, ["no reading `.env`"]),
        ("codex", {CONFIG: TIGHT}, []),
        (
            "codex",
            {".codex/rules/own.rules": 'prefix_rule(pattern=["git", ["push", "pull"]], decision="forbidden")'},
            ["no running `git push *`", "no running `git pull *`"],
        ),
        ("codex", {".codex/rules/own.rules": 'prefix_rule(pattern=["ls"], decision="allow")'}, []),
        (
            "opencode",
            {OPENCODE: '{"permission": {"read": {"*.key": "deny"}, "edit": "ask"}}'},
            ["no reading `**/*.key`"],
        ),
        (
            "opencode",
            {"system/opencode/opencode.json": '{"permission": {"bash": {"git *": "deny", "git log *": "allow"}}}'},
            ["ask before running `git *`"],
        ),
        ("opencode", {OPENCODE: '{"tools": {"webfetch": false}}'}, ["no fetching from the web"]),
        (
            "gemini",
            {".gemini/policies/a.toml": '[[rule]]\ncommandPrefix = "rm -rf"\ndecision = "deny"'},
            ["no running `rm -rf *`"],
        ),
        (
            "gemini",
            {"system/policies/a.toml": '[[rule]]\ntoolName = "write_file"\nargsPattern = "x"\ndecision = "deny"'},
            ["ask before editing files"],
        ),
        (
            "opencode",
            {OPENCODE: '{"permission": {"external_directory": {"*": "deny", "~/notes/*": "ask"}}}'},
            ["ask before leaving the project", "ask before reading `~/notes`"],
        ),
        ("opencode", {OPENCODE: '{"permission": "ask"}'}, []),
        (
            "opencode",
            {OPENCODE: '{"default_agent": "plan", "permission": {"bash": "deny"}}'},
            [
                "no editing files",
                "no running commands",
                "ask before reading `**/*.env`",
                "ask before reading `**/*.env.*`",
            ],
        ),
        (
            "gemini",
            {".gemini/settings.json": '{"tools": {"core": ["ReadFileTool", "replace", "ShellTool(git)"]}}'},
            ["no fetching from the web", "no searching the web", "ask before running commands"],
        ),
        (
            "claude",
            {
                ".claude/settings.json": '{"sandbox": {"enabled": true}}',
                "code/shop/.claude/settings.json": '{"sandbox": {"filesystem": {"denyRead": ["./secrets"]}}}',
            },
            ["ask before fetching from the web", "no reading `secrets`"],
        ),
        ("gemini", {".gemini/settings.json": '{"tools": {"exclude": ["web_fetch"]}}'}, ["no fetching from the web"]),
    ],
)
def test_what_the_configuration_of_the_other_agents_means(home, project, agent, files, means):
    write_files(home, files)
    assert restrictions(agent, project) == means


@pytest.mark.parametrize("to", [*TARGETS, "markdown"])
@pytest.mark.parametrize("level", [*Permissions, None])
def test_an_ordinary_move_is_never_refused_and_reads_back_as_it_was_granted(project, tmp_path, level, to):
    source = replace(load(chat("claude", cwd=str(project)), tmp_path), permissions=level)
    inspection = inspect_session(source, Options(to=to))
    exported, granted = export_session(inspection, tmp_path / "out"), inspection.context.target.granted
    if to != "markdown" and level is not Permissions.UNRESTRICTED:
        assert read_session(exported.path).permissions is granted
        assert not (level or Permissions.ASK).is_narrower_than(granted)
    assert exported.context.permissions


@pytest.mark.parametrize("rule", ["Bash(git push *)", "Read(//**/.env)"])
def test_a_limit_that_codex_cannot_hold_is_named_and_needs_consent(cli, home, project, rule):
    claude_rules(project, deny=[rule, "Read(.env)"])
    source = claude_in_mode("default", str(project)).save(project, EARLIER)
    refused = cli("export", source, "--to", "codex", "--reconciled", "--json")
    assert (refused.status, refused.code) == (1, "PERMISSIONS_WIDER")
    assert rule[6:-1] in refused.json["error"]["message"] and not (home / ".codex").exists()
    assert cli("report", source, "--to", "codex", "--json").json["export"]["code"] == "PERMISSIONS_WIDER"
    assert cli("export", source, "--to", "markdown", "--out", project / "out.md").status == 0

    allowed = cli("export", source, "--to", "codex", "--allow-wider", "--json").json
    assert "PERMISSIONS_WIDER" in [finding["code"] for finding in allowed["findings"]]
    assert allowed["context"]["restrictions"] == ["no reading `**/.env`"]
    assert cli("export", source, "--to", "codex").status == 1


def test_reconciling_lifts_no_refusal_over_permissions(cli, project):
    claude_rules(project, deny=["Bash(rm *)"])
    session = chat("claude", cwd=str(project))
    session.start("make")
    words = "export", session.save(project, EARLIER), "--to", "codex", "--json"
    assert [cli(*words, *flag).code for flag in (["--reconciled"], ["--allow-wider"])] == [
        "PERMISSIONS_WIDER",
        "UNKNOWN_EFFECT",
    ]


def test_a_yes_holds_for_its_project_target_and_limit_alone(home, project):
    def is_allowed(folder, to):
        source = read_session(session.save(project, EARLIER))
        return inspect_session(source, Options(to=to, cwd=str(folder))).report.export.allowed

    session = chat("claude", cwd=str(project))
    session.records.append({"type": "agent-setting", "agentSetting": "given-as-json"})
    assert not is_allowed(project, "claude")
    remember_agreement(target_for(read_session(session.save(project, EARLIER)), "codex"), here())
    assert [is_allowed(*each) for each in ((project, "codex"), (project, "pi"), (home, "codex"))] == [
        True,
        False,
        False,
    ]
    claude_rules(project, deny=["Bash(rm *)"])
    assert not is_allowed(project, "codex")


@pytest.mark.parametrize(
    ("config", "is_trusted", "rules", "mode"),
    [
        ("", False, {}, "read-only"),
        ("", True, {}, "workspace-write"),
        ('sandbox_mode = "workspace-write"', False, {}, "workspace-write"),
        ('sandbox_mode = "danger-full-access"', False, {}, "workspace-write"),
        ('default_permissions = ":workspace"', False, {}, "workspace-write"),
        ('sandbox_mode = "read-only"', True, {}, "read-only"),
        ("", True, {"ask": ["Bash(rm *)"]}, "read-only"),
        ("", True, {"deny": ["Edit(*.lock)"]}, "read-only"),
    ],
)
def test_edits_go_unasked_in_codex_only_where_it_would_let_them(home, project, config, is_trusted, rules, mode):
    write_files(home, {CONFIG: f"{config}\n{trusting(project) if is_trusted else ''}"})
    claude_rules(project, **rules)
    exported = export(claude_in_mode("acceptEdits", str(project)).save(project, EARLIER), to="codex")
    assert (overrides(exported)["sandbox_mode"], overrides(exported)["approvals_reviewer"]) == (mode, "user")
    assert ("PERMISSIONS_NARROWER" in codes(exported)) == (mode == "read-only")


def test_what_codex_allows_besides_the_project_goes_only_to_a_thread_that_had_it(home, project):
    more = {"network_access": True, "writable_roots": ["/srv"]}
    write_files(
        home,
        {CONFIG: f"{trusting(project)}[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ['/srv']"},
    )
    profile = overrides(export(claude_in_mode("acceptEdits", str(project)).save(project, EARLIER), to="codex"))
    assert '"/srv"="read"' in profile["permissions.ctxladder"] and '"enabled"=false' in profile["permissions.ctxladder"]
    thread = codex_with("workspace-write", str(project))
    thread.add("turn_context", sandbox_policy={"type": "workspace-write", **more})
    assert overrides(export(thread.save(project, EARLIER)))["sandbox_mode"] == "workspace-write"


def test_a_rollout_cannot_grant_itself_more_than_the_project(project):
    exported = export(codex_recorded(project, {".": "write", "/etc": "write"}).save(project, EARLIER))
    assert '"/etc"="write"' not in exported.resume_command and read_session(exported.path).permissions == "accept-edits"


@pytest.mark.parametrize("away", [*TARGETS[1:], "codex pi gemini", "codex codex"])
@pytest.mark.parametrize("mode", ["plan", "default", "acceptEdits", "auto"])
def test_work_comes_home_with_its_own_settings(home, project, mode, away):
    write_files(home, {".claude/settings.json": '{"model": "haiku", "permissions": {"deny": ["Read(.env)"]}}'})
    session = claude_in_mode(mode, str(project))
    session.say("Thought hard.")
    session.records[-1]["effort"] = "xhigh"
    path = session.save(project, EARLIER)
    for to in away.split():
        exported = export(path, to=to, store=False)
        path = exported.path
        assert ".env" in f"{exported.context.restrictions} {exported.context.permissions}"
    report = inspect_session(read_session(path), Options(to="claude")).report
    flags = shlex.split(export(path, to="claude").resume_command)[6:-1]
    assert flags == [f"--model={session.model}", "--effort=xhigh", f"--permission-mode={mode}"]
    assert ("change nothing" in report.hand_over) == (mode == "plan")


@pytest.mark.parametrize(
    ("mode", "stated", "at_home"),
    [
        ("acceptEdits", {"sandbox_policy": {"type": "workspace-write"}, "approval_policy": "never"}, "acceptEdits"),
        ("acceptEdits", {"sandbox_policy": {"type": "read-only"}}, "plan"),
        ("acceptEdits", {"collaboration_mode": {"mode": "plan"}}, "plan"),
        ("default", {"sandbox_policy": {"type": "read-only"}, "approval_policy": "never"}, "default"),
        ("default", {"sandbox_policy": {"type": "danger-full-access"}, "approval_policy": "never"}, "default"),
        ("plan", {"approval_policy": "on-request", "collaboration_mode": {"mode": "default"}}, "default"),
        ("plan", {"approval_policy": "never", "collaboration_mode": {"mode": "default"}}, "plan"),
        ("plan", {"sandbox_policy": {"type": "workspace-write"}, "collaboration_mode": {"mode": "default"}}, "default"),
    ],
)
def test_what_the_person_narrowed_meanwhile_stays_narrow(home, project, mode, stated, at_home):
    write_files(home, {CONFIG: trusting(project)})
    away = export(claude_in_mode(mode, str(project)).save(project, EARLIER), to="codex")
    state(away.path, **stated)
    assert f"--permission-mode={at_home}" in export(away.path, to="claude").resume_command


def test_a_thread_comes_home_to_codex_with_its_profile_and_effort(home, project):
    write_files(home, {CONFIG: f'default_permissions = "tight"\nmodel = "gpt-6-sol"{TIGHT}'})
    thread = codex_recorded(project, {".env": "deny", "docs": "write"}, model="gpt-5.5", effort="high")
    exported = export(export(thread.save(project, EARLIER), to="claude").path, to="codex")
    settings = overrides(exported)
    assert (exported.context.model, settings["model_reasoning_effort"]) == ("gpt-5.5", "high")
    assert settings["default_permissions"] == '"tight"' and "sandbox_mode" not in settings


def test_a_project_that_has_moved_keeps_the_denials_of_its_old_folder(home, project):
    claude_rules(project, deny=["Read(/.env)"])
    (moved := home / "moved").mkdir()
    exported = export(chat("claude", cwd=str(project)).save(project, EARLIER), cwd=str(moved))
    assert f"Read(/{moved}/.env)" in exported.resume_command


def test_undo_takes_the_policy_of_gemini_along(cli, home, project):
    claude_rules(project, deny=["WebFetch"])
    exported = export(chat("claude", cwd=str(project)).save(project, EARLIER), to="gemini")
    policy = Path(shlex.split(exported.resume_command)[-1].removeprefix("--policy="))
    assert "web_fetch" in policy.read_text()
    assert cli("undo", exported.session_id).status == 0 and not policy.exists()


@pytest.mark.parametrize("config", ['model = "gpt-5.5"', "[model_providers.lab\nbase_url = 1"])
def test_a_thread_leaves_its_private_gateway_only_for_a_named_model(cli, home, project, config):
    write_files(home, {CONFIG: config})
    thread = chat("codex", cwd=str(project))
    thread.records[0]["payload"]["model_provider"] = "lab"
    words = "export", thread.save(project, EARLIER), "--json"
    refused = cli(*words, "--allow-wider", "--reconciled")
    assert (refused.status, refused.code) == (1, "PROVIDER_CHANGED") and not (home / ".codex/sessions").exists()
    assert (f"{home / CONFIG} does not parse" in refused.out) == ("lab" in config)
    assert cli(*words, "--model", "gpt-5.5").json["context"]["model"] == "gpt-5.5"


def test_a_session_of_opencode_leaves_its_provider_only_for_a_named_model(cli, home):
    opencode.configure(home, model="public/large")
    words = "export", opencode.RECORDED / "v2/sessions/a-tools.json", "--json"
    assert cli(*words).code == "PROVIDER_CHANGED" and cli(*words, "--model", "public/large").status == 0


def test_the_summary_states_the_model_the_permissions_and_the_limits(cli, home, project):
    write_files(home, {CONFIG: f'model = "gpt-5.5"\n{trusting(project)}'})
    claude_rules(project, deny=["Read(/.env)"])
    said = cli("export", claude_in_mode("acceptEdits", str(project)).save(project, EARLIER), "--to", "codex").out
    lines = [" ".join(line.split()) for line in said.splitlines()]
    assert {"Model gpt-5.5", "Limits no reading `.env`"} <= set(lines) and "may write in the project" in said


def test_a_worktree_has_the_local_settings_of_its_main_checkout(project):
    worktree = project / ".claude/worktrees/w"
    write_files(project, {".claude/settings.local.json": '{"permissions": {"deny": ["Read(.env)"]}}'})
    write_files(worktree, {".git": f"gitdir: {project}/.git/worktrees/w\n"})
    assert restrictions("claude", worktree) == ["no reading `**/.env`"]


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("claude", ".claude/settings.json"),
        ("opencode", OPENCODE),
        ("gemini", ".gemini/policies/a.toml"),
        ("codex", CONFIG),
    ],
)
def test_denials_in_a_file_that_does_not_parse_are_not_lost_silently(cli, home, project, agent, name):
    words = "export", SAMPLES[agent][0], "--cwd", project, "--reconciled", "--json", "--to"
    write_files(home, {name: '{"permissions": {"deny": ["Read(.env)"] "ask": []}}'})
    refused = cli(*words, "pi")
    assert refused.code == "PERMISSIONS_WIDER" and f"{home / name}, which does not parse" in refused.out
    assert "PERMISSIONS_WIDER" not in cli(*words, agent).out


def test_a_rule_is_carried_without_the_secret_that_it_quotes(project):
    claude_rules(project, ask=[f"Bash(GH_TOKEN={'ghp' + '_R7kQ2mZx9LwB4tNc8VdH1sYe6PjA3uGf5KoT'} gh *)"])
    exported = export(chat("claude", cwd=str(project)).save(project, EARLIER), to="opencode")
    assert exported.context.restrictions == ("ask before running `GH_TOKEN=* gh *`",)
    assert "R7kQ2" not in Path(exported.path).read_text()


@pytest.mark.parametrize(("model", "is_masked"), [(None, False), ("opus", True), ("claude-opus-4-6", True)])
def test_a_gateway_behind_claude_is_a_provider_of_its_own(project, model, is_masked):
    session = chat("claude", cwd=str(project))
    session.model = "qwen3-coder"
    session.run("cat .env", "DB_PASSWORD=vK9x2mQp7Lw4")
    session.say("Read.")
    assert export(session.save(project, EARLIER), model=model).context.secrets_masked == is_masked


@pytest.mark.parametrize(("interrupted", "is_written"), [("_publish", False), ("sync_folder", True)])
def test_an_interrupted_export_has_its_policy_exactly_if_it_exists(
    tmp_path, home, monkeypatch, interrupted, is_written
):
    source = replace(load(chat("claude"), tmp_path), permissions=Permissions.ACCEPT_EDITS)
    real = getattr(files, interrupted)

    def interrupt(*given):
        if any("chats" in str(each) for each in given):
            raise KeyboardInterrupt
        real(*given)

    monkeypatch.setattr(files, interrupted, interrupt)
    with pytest.raises(KeyboardInterrupt):
        export_session(inspect_session(source, Options(to="gemini")))
    assert len(list(home.rglob("session-*"))) == len(list(home.rglob("*.toml"))) == is_written
