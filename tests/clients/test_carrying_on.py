"""The new session has the tools, rules, permissions, model and provider that it should, in the real request."""

import json
import re
import subprocess

import pytest

from ctxladder_core import Kind, read_session
from ctxladder_core.conversation.entry import LEDGER_TOOL, OWN_HAND_OVER
from tests.clients.conftest import URL
from tests.support.home import agent_here
from tests.support.sessions import CLIENTS, EARLIER, chat, export, story, texts
from tests.support.settings import claude_in_mode, codex_with, write_files

pytestmark = pytest.mark.clients
OTHER = {"claude": "codex", "codex": "claude"}
ANYTHING_GOES = 'sandbox_mode = "danger-full-access"\napproval_policy = "never"'
LOCAL_PROVIDER = f'[model_providers.local]\nname = "local"\nbase_url = "{URL}/local/v1"\nwire_api = "responses"'
SAY_HELLO = (("second answer", "hello"), ("hello", "\r"), (" ok ", ""))


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "my\u3000project").mkdir()
    return folder


def without_flags(exported):
    return "".join(exported.resume_command.partition(exported.session_id)[:2])


def offered(request):
    if "tools" in request:
        return {tool.get("name") for tool in request["tools"]}
    (declared,) = (item for item in request["input"] if item["type"] == "additional_tools")
    return {tool["name"] for group in declared["tools"] for tool in group["tools"]}


def called(request):
    blocks = [block for message in request.get("messages", []) for block in message["content"]] or request["input"]
    return {block["name"] for block in blocks if isinstance(block, dict) and "name" in block}


@pytest.mark.parametrize(
    ("to", "model", "tools"),
    [
        ("claude", "claude-sonnet-5-6", {"Bash", "Edit"}),
        ("codex", "gpt-6-sol", {"exec"}),
        ("codex", "gpt-5.5", {"exec_command", "apply_patch"}),
        ("codex", "an-unlisted-model", {"exec_command"}),
    ],
)
def test_calls_are_written_as_tools_that_the_named_model_is_offered(clients, project, to, model, tools):
    session = chat(OTHER[to], cwd=str(project))
    session.edit("/a.py", "a = 1\nb = 2", "a = 1\nb = 3")
    session.say("Edited.")
    clients.resume(export(session.save(project, EARLIER), to=to, model=model))
    (request,) = clients.last["requests"]
    assert request["model"] == model
    assert called(request) & offered(request) == tools
    assert to == "claude" or agent_here(to).tools.offered(model) <= offered(request)


@pytest.mark.parametrize("to", CLIENTS)
def test_ledgers_and_the_hand_over_note_resume_and_are_no_prompts(clients, project, to):
    session = story(OTHER[to], cwd=str(project))
    for turn in range(40):
        session.prompt(f"Check part {turn}.")
        for step in range(6):
            session.run(f"check part{turn} step{step}", f"part{turn}_{step} is fine\n" * 40)
        session.say(f"Part {turn} is fine.")
    exported = export(session.save(project, EARLIER), to=to, budget=12_000)
    before = read_session(exported.path)
    assert before.ending == "finished" and texts(before)[-1].startswith(OWN_HAND_OVER)
    assert clients.resume(exported).count(OWN_HAND_OVER) == 1
    assert LEDGER_TOOL in called(clients.last["requests"][0])
    assert texts(read_session(exported.path), Kind.PROMPT)[:-1] == texts(before, Kind.PROMPT)


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize(
    "names",
    [
        ["CLAUDE.md", "sub/AGENTS.md", "sub/CLAUDE.local.md", ".claude/rules/a/b.md"],
        ["AGENTS.md", "sub/AGENTS.md", "sub/AGENTS.override.md"],
    ],
)
def test_every_rule_file_reaches_the_request_once(clients, project, names, to):
    subprocess.run(["git", "init", "--quiet", project], check=True)
    write_files(project, {name: f"Rule of {name}." for name in names})
    write_files(clients.home, {".claude/CLAUDE.md": "Rule of mine.", ".codex/AGENTS.md": "Rule of my own."})
    source = chat(OTHER[to], cwd=str(project / "sub")).save(project, EARLIER)
    sent = clients.resume(export(source, to=to, personal_rules=True))
    assert [sent.count(f"Rule of {name}.") for name in (*names, "mine", "my own")] == [1] * (len(names) + 2)


@pytest.mark.parametrize("with_our_command", [True, False])
@pytest.mark.parametrize(
    ("source", "shown"),
    [
        (lambda cwd: claude_in_mode("plan", cwd), "plan mode on"),
        (lambda cwd: claude_in_mode("default", cwd), "manual mode on"),
        (lambda cwd: codex_with("read-only", cwd), "plan mode on"),
    ],
)
def test_claude_opens_with_the_permissions_of_the_source(clients, project, source, shown, with_our_command):
    exported = export(source(str(project)).save(project, EARLIER), to="claude")
    command = exported.resume_command if with_our_command else without_flags(exported)
    assert clients.run_interactive(command, project, (shown, "")) == []


@pytest.mark.parametrize("with_our_command", [True, False])
@pytest.mark.parametrize(
    ("mode", "sandbox"), [("plan", "read-only"), ("default", "read-only"), ("acceptEdits", "workspace-write")]
)
def test_codex_opens_with_the_permissions_of_the_source(clients, project, mode, sandbox, with_our_command):
    clients.configure_codex(f'{ANYTHING_GOES}\nmodel = "gpt-6.1-sol"')
    (project / ".git").mkdir()
    exported = export(claude_in_mode(mode, str(project)).save(project, EARLIER), to="codex")
    command = exported.resume_command if with_our_command else without_flags(exported)
    sent = json.dumps(clients.run_interactive(command, project, *SAY_HELLO)[0])
    assert re.findall(r"`sandbox_mode` is `([\w-]+)`", sent) == [sandbox]
    assert "Approval policy is currently never" not in sent
    assert ("<collaboration_mode># Plan Mode" in sent) == (mode == "plan")


@pytest.mark.parametrize(("approval", "sandbox"), [("on-request", "workspace-write"), ("untrusted", "read-only")])
def test_a_codex_thread_keeps_its_own_sandbox(clients, project, approval, sandbox):
    clients.configure_codex(f'{ANYTHING_GOES}\nmodel = "gpt-6.1-sol"')
    (project / ".git").mkdir()
    exported = export(codex_with("workspace-write", str(project), approval).save(project, EARLIER), model="gpt-6.1-sol")
    replies = [{"when": "hello", "run": "touch made .git/made"}]
    sent = json.dumps(clients.run_interactive(exported.resume_command, project, *SAY_HELLO, replies=replies)[0])
    assert re.findall(r"`sandbox_mode` is `([\w-]+)`", sent) == [sandbox] and "# Escalation Requests" in sent
    assert list(project.rglob("made")) == ([] if sandbox == "read-only" else [project / "made"])


def test_the_command_for_claude_allows_recall_and_search_in_this_project_and_no_more(clients, project):
    exported = export(claude_in_mode("default", str(project)).save(project, EARLIER))
    allowed = ["ctxladder recall 0123456789ab", "ctxladder search --this-project second"]
    refused = ["ctxladder search second", "ctxladder forget --all", f"{allowed[1]} && touch made"]
    clients.run_headless(exported, "Look.", replies=[{"when": "Look.", "run": each} for each in allowed + refused])
    denials = json.loads(clients.last["out"])["permission_denials"]
    assert [denial["tool_input"]["command"] for denial in denials] == refused


@pytest.mark.parametrize("has_profile", [True, False])
def test_a_thread_stays_with_its_provider(clients, project, has_profile):
    clients.configure_codex(tables=LOCAL_PROVIDER)
    write_files(clients.home, {".codex/mine.config.toml": 'model_provider = "local"'} if has_profile else {})
    session = chat("codex", cwd=str(project))
    session.records[0]["payload"]["model_provider"] = "local"
    session.add("turn_context", model="qwen3:32b")
    exported = export(session.save(project, EARLIER))
    request = clients.run_interactive(exported.resume_command, project, *SAY_HELLO)[0]
    assert (request["provider"], request["model"]) == ("local", "qwen3:32b")
    assert ("--profile=mine" in exported.resume_command) == has_profile


def test_what_only_codex_understands_stays_at_home(clients, project):
    session = chat("codex", cwd=str(project))
    session.records[0]["payload"]["multi_agent_version"] = "v2"
    session.compact("What happened.")
    session.records[-1]["payload"]["replacement_history"][-1]["id"] = "cmp_0123"
    session.prompt("Ask the others.")
    session.item(type="function_call", namespace="collaboration", name="list_agents", call_id="c", arguments="{}")
    session.finish("c", "none")
    session.say("Nobody is there.")
    clients.resume(export(session.save(project, EARLIER)))
    (request,) = clients.last["requests"]
    items = {item["type"]: item for item in request["input"]}
    assert (items["compaction"]["id"], items["function_call"]["namespace"]) == ("cmp_0123", "collaboration")
    assert "followup_task" in offered(request)


def test_replies_to_codex_have_a_phase_and_an_input_stays_an_object(clients, project):
    session = chat("claude", cwd=str(project))
    session.prompt("Translate.")
    session.say("I will ask.", final=False)
    session.finish(session.call("mcp__translate", input="bonjour"), "hello")
    session.say("It says hello.")
    for record in session.records:
        record["version"] = "2.1.358"
    clients.resume(export(session.save(project, EARLIER), to="codex"))
    items = clients.last["requests"][0]["input"]
    assert [item["phase"] for item in items if item.get("role") == "assistant"][-2:] == ["commentary", "final_answer"]
    (call,) = (item for item in items if item.get("name") == "mcp__translate")
    assert json.loads(call["arguments"]) == {"input": "bonjour"}


@pytest.mark.parametrize(
    ("to", "settings"),
    [
        ("claude", {"model": "claude-sonnet-4-6"}),
        ("claude", {"model": "claude-opus-5-6", "env": {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}}),
        ("claude", {"autoCompactWindow": 100_000}),
        ("codex", "model_context_window = 60000"),
        ("codex", "model_auto_compact_token_limit = 40000"),
    ],
)
def test_no_default_export_makes_the_client_compact_first(clients, project, to, settings):
    if to == "claude":
        write_files(clients.home, {".claude/settings.json": json.dumps(settings)})
    else:
        clients.configure_codex(settings)
    session = chat(OTHER[to], cwd=str(project))
    for turn in range(60):
        session.prompt(f"Turn {turn}.")
        session.say(" ".join(f"word{turn * number}" for number in range(1500)))
    exported = export(session.save(project, EARLIER), to=to)
    assert exported.context.kind == "shrunk"
    clients.resume(exported)
