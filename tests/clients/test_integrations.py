"""What `ctxladder setup` installs works inside the real clients, and comes out again."""

import json
import re
import tomllib

import pytest

from tests.clients.conftest import strings
from tests.support.sessions import CLIENTS, EARLIER, chat, export
from tests.support.settings import write_files
from tests.support.work import work_on

pytestmark = pytest.mark.clients
SETTINGS = '{\n\t"statusLine": {"type": "command", "command": "echo \'my own line\'"},\n\t"theme": "dark"\n}\n'
MODELS = {"claude": "claude-opus-4-6", "codex": "gpt-6.1-sol"}
"""Codex would first offer to replace an older one."""
TRUST_THE_HOOKS = ("Hooks need review", "2\r")


@pytest.fixture(autouse=True)
def settings(clients):
    codex = (clients.home / ".codex/config.toml").read_text().replace("plugins = false", "remote_plugin = false")
    write_files(clients.home, {".claude/settings.json": SETTINGS, ".codex/config.toml": codex})


@pytest.fixture
def project(clients, tmp_path):
    clients.run("ctxladder setup --yes")
    return tmp_path


def ask(prompt, shown):
    return ("second answer", prompt), (prompt, "\r"), (shown, "")


@pytest.mark.parametrize("client", CLIENTS)
def test_after_a_compaction_the_model_has_our_text_and_finds_an_earlier_line(clients, project, client):
    session = chat(client, cwd=str(project))
    session.prompt("Never touch the ledger.")
    session.edit("/srv/retry_queue.py", "a", "b")
    session.run("cat notes", "the launch code is kumquat-4711")
    session.say("second answer")
    exported = export(session.save(project, EARLIER), model=MODELS[client])
    search = f"ctxladder search --this-project --in {exported.session_id} 'launch code'"
    compacted = {"claude": "Compacted", "codex": "Context compacted"}[client]
    keys = [TRUST_THE_HOOKS] if client == "codex" else []
    keys += [*ask("/compact", compacted)[:2], (compacted, "Look it up."), ("Look it up.", "\r"), ("Ran ", "")]
    keys += [({"claude": "● ok", "codex": "• ok"}[client], "")]
    replies = [{"when": "Look it up.", "run": search}]
    requests = clients.run_interactive(
        exported.resume_command.partition(" --allowed")[0], project, *keys, replies=replies
    )
    before, *_, after = (text for text in ("\n".join(strings(each)) for each in requests) if search[:-14] in text)
    recap = before[before.index("[ctxladder: what a summary") :]
    assert "Never touch the ledger." in recap and "/srv/retry_queue.py" in recap
    assert "kumquat-4711" not in before and "kumquat-4711" in after


@pytest.mark.parametrize("client", CLIENTS)
def test_the_person_is_told_when_the_window_is_nearly_full(clients, project, client):
    exported = export(chat(client, cwd=str(project)).save(project, EARLIER), model=MODELS[client])
    keys = [*([TRUST_THE_HOOKS] if client == "codex" else []), *ask("Fill it.", "To go on in a smaller session")]
    tokens = {"claude": 164_000, "codex": 390_000}[client]
    clients.run_interactive(exported.resume_command, project, *keys, replies=[{"when": "Fill it.", "tokens": tokens}])
    assert "The window is 82% full" in clients.last["out"]


def test_at_a_limit_claude_shows_the_command_that_rescues_the_session(clients, project):
    exported = export(chat("claude", cwd=str(project)).save(project, EARLIER))
    replies = [{"when": "Go on.", "limit": True}] * 3
    clients.run_interactive(exported.resume_command, project, *ask("Go on.", "Press Esc"), replies=replies)
    assert "my own line" in clients.last["out"]
    clients.run(re.search(rf"ctxladder go {exported.session_id}", clients.last["out"])[0] + " --to codex")
    assert "codex resume" in clients.last["out"]


def test_a_second_setup_changes_nothing_and_removal_leaves_the_settings_as_they_were(clients):
    claude, codex = clients.home / ".claude/settings.json", clients.home / ".codex/config.toml"
    original = codex.read_text()
    clients.run("ctxladder setup --yes")
    installed = json.loads(claude.read_text()), tomllib.loads(codex.read_text())
    assert "ctxladder@ctxladder" in installed[0]["enabledPlugins"] and "ctxladder@ctxladder" in installed[1]["plugins"]
    clients.run("ctxladder setup --yes")
    assert (json.loads(claude.read_text()), tomllib.loads(codex.read_text())) == installed
    clients.run("ctxladder setup --remove --yes")
    assert (claude.read_text(), codex.read_text()) == (SETTINGS, original)


@pytest.mark.parametrize(("client", "other"), [("claude", "codex"), ("codex", "claude")])
def test_reopening_a_session_whose_work_went_on_tells_the_person_and_the_model(clients, project, client, other):
    first = export(chat(client, cwd=str(project)).save(project, EARLIER), model=MODELS[client])
    work_on(export(first.path, to=other).path)
    keys = [*([TRUST_THE_HOOKS] if client == "codex" else []), *ask("Where were we?", "mock-was-here")]
    replies = [{"when": "this conversation is out of date", "say": "mock-was-here"}]
    clients.run_interactive(first.resume_command, project, *keys, replies=replies)
    assert "This work went on in" in clients.last["out"] and "ctxladder go" in clients.last["out"]
