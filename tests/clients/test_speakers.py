"""What the real clients make of others' messages, goals, expansions, plans, tasks and PDFs."""

import json
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

from ctxladder_core import Kind, read_session
from ctxladder_core.usecases.exports import undo_export
from ctxladder_core.usecases.project import locate_session
from tests.clients import app_server
from tests.clients.conftest import MARKER, strings
from tests.clients.test_pi_and_gemini import Gemini, Pi
from tests.support import speakers
from tests.support.home import here
from tests.support.sessions import EARLIER, chat, export, texts
from tests.support.settings import write_files
from tests.support.speakers import NOTIFICATION, ORDER, REQUEST, STATEMENT

pytestmark = pytest.mark.clients


@pytest.mark.parametrize("way", ["at home", "cut", "through codex"])
def test_claude_guards_each_message_that_is_not_the_persons(clients, tmp_path, way):
    session = speakers.claude(cwd=str(tmp_path))
    more = "".join(f"\n\nThe bed number {n} needs more water than it gets." for n in range(300)) if way == "cut" else ""
    sent = {
        "NOT USER INPUT": lambda text: session.user(text, origin=NOTIFICATION),
        "SYSTEM NOTIFICATION": lambda text: speakers.queue(session, text, commandMode="task-notification"),
        "SCHEDULED TASK": lambda text: session.user(text, origin=NOTIFICATION | {"subkind": "scheduled-trigger"}),
        "NON-USER SOURCE": lambda text: speakers.queue(session, text, isMeta=True),
        "Another Claude session": lambda text: speakers.queue(session, text, origin={"kind": "peer", "from": "a"}),
        "arrived from chat": lambda text: speakers.queue(session, text, origin={"kind": "channel", "server": "chat"}),
        STATEMENT: lambda text: session.user(f'<teammate-message teammate_id="a">\n{text}\n</teammate-message>'),
        "From: channel": lambda text: speakers.queue(session, text, origin={"kind": "channel"}),
    }
    for number, send in enumerate(sent.values()):
        send(f"This is the message number {number} for you.{more}")
        session.say(f"noted {number}")
    source = session.save(tmp_path, EARLIER)
    source = export(source, to="codex").path if way == "through codex" else source
    exported = export(source, to="claude", model="claude-opus-4-6", budget=12_000)
    (request,) = clients.run_headless(exported, MARKER)
    messages = list(strings(request["messages"]))
    for number, guard in enumerate(sent):
        (message,) = (text for text in messages if f"message number {number} for" in text)
        assert message.count(guard) == 1 and (STATEMENT in message) == (number >= 6)
    assert any("[ctxladder cut" in text for text in messages) == (way == "cut")


def call_codex(clients, *steps):
    requests = clients.run(shlex.join([sys.executable, app_server.__file__, json.dumps(steps)]))
    return json.loads(clients.last["out"]), requests


@pytest.mark.parametrize("origin", [{}, {"origin": "user"}])
def test_a_goal_stays_a_goal_in_codex(clients, tmp_path, origin):
    clients.configure_codex('model = "gpt-5.5"')
    goal = {"objective": REQUEST, "tokenBudget": 90_000, **origin}
    start = ("thread/start", {"cwd": str(tmp_path)}), ("thread/goal/set", goal), "turn/completed", "turn/completed"
    (started, *_), _ = call_codex(clients, *start, ("thread/goal/set", {"status": "paused"}))
    source = locate_session(started["thread"]["id"])
    assert read_session(source).title == REQUEST
    exported = export(source)
    resume = ("thread/resume", {"threadId": exported.session_id}), ("thread/goal/get", {})
    (_, kept, _), requests = call_codex(clients, *resume, ("thread/goal/set", {"status": "active"}), "turn/completed")
    assert [kept["goal"][key] for key in ("objective", "status", "tokenBudget")] == [REQUEST, "paused", 90_000]
    sent = "\n".join(strings(requests[0]["input"]))
    assert sent.count('<codex_internal_context source="goal">') == 1 and "ctxladder_ledger" not in sent
    assert texts(read_session(exported.path), Kind.PROMPT) == [REQUEST]
    undo_export(exported.session_id, here(), force=True)
    with closing(sqlite3.connect(clients.home / ".codex/goals_1.sqlite")) as database:
        assert database.execute("SELECT thread_id FROM thread_goals").fetchall() == [(started["thread"]["id"],)]


@pytest.mark.parametrize(
    ("agent", "typed", "arguments", "request_"),
    [
        (Pi, f"/skill:sow {REQUEST}", (), REQUEST),
        (Pi, REQUEST, ("@notes.txt",), REQUEST),
        (Gemini, "Look at @notes.txt", (), "Look at @notes.txt"),
        (Gemini, "/sow peas", (), "/sow peas"),
    ],
)
def test_the_typed_words_are_the_title(clients, agent, typed, arguments, request_):
    client = agent(clients)
    skill = "---\nname: sow\ndescription: Sows\n---\nEXPANSION"
    command = 'prompt = "EXPANSION {{args}}"'
    write_files(clients.home, {".pi/agent/skills/sow/SKILL.md": skill, ".gemini/commands/sow.toml": command})
    write_files(client.project, {"notes.txt": "EXPANSION"})
    client.run(f"cd {shlex.quote(str(client.project))} && {client.name}", typed, *arguments)
    (source,) = clients.home.glob(f".{client.name}/**/*.jsonl")
    assert read_session(source).title == request_
    assert "EXPANSION" in "\n".join(strings(client.resume(client.export(source))))


def test_what_a_hook_of_geminis_says_is_no_prompt(clients):
    client = Gemini(clients)
    settings = clients.home / ".gemini/settings.json"
    deny = shlex.quote(json.dumps({"decision": "deny", "reason": ORDER}))
    hook = {"type": "command", "command": f"test -e said || (touch said; echo {deny})"}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"hooks": {"AfterAgent": [{"hooks": [hook]}]}}))
    client.run(f"cd {shlex.quote(str(client.project))} && gemini", REQUEST)
    (source,) = map(read_session, clients.home.glob(".gemini/**/*.jsonl"))
    assert (texts(source, Kind.PROMPT), texts(source, Kind.NOTE)) == ([REQUEST], [ORDER])


@pytest.mark.parametrize(("out", "in_project"), [(None, False), ("out.jsonl", True)])
def test_claude_has_its_plan_and_its_tasks(clients, tmp_path, out, in_project):
    if in_project:
        write_files(tmp_path, {".claude/settings.json": '{"plansDirectory": "plans"}'})
    source = speakers.planned(clients.home / ".claude", tmp_path, plans=tmp_path / "plans" if in_project else None)
    exported = export(export(source).path, out and tmp_path / out, model="claude-sonnet-4-5")
    update = {"when": MARKER, "tool": "TaskUpdate", "input": {"taskId": "1", "status": "completed"}}
    requests = clients.run_headless(exported, MARKER, replies=[update])
    assert "Updated task #1" in "\n".join(strings(requests[-1]["messages"][-1]))
    assert "pending" in (clients.home / ".claude/tasks" / source.stem / "1.json").read_text()
    command = exported.resume_command.replace("--permission-mode=default", "--permission-mode=plan")
    clients.run_interactive(command, tmp_path, ("second answer", "/plan"), ("/plan", "\r"), ("Plant the north bed", ""))


def test_claude_is_sent_its_pdf(clients, tmp_path):
    source = speakers.read_pdf(chat("claude", cwd=str(tmp_path)), data := speakers.pdf(2)).save(tmp_path, EARLIER)
    (request,) = clients.run_headless(export(source), MARKER)
    document = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}
    assert json.dumps(document) in json.dumps(request["messages"])


def test_setup_keeps_the_rules_that_claude_finds_invalid(clients):
    settings, denied = clients.home / ".claude/settings.json", ["Bash(rm -rf *", "Read(./secrets/**)"]
    settings.write_text(json.dumps({"permissions": {"deny": denied}}))
    (clients.home / "bin/codex").unlink()
    clients.run("ctxladder setup --yes")
    installed = json.loads(settings.read_text())
    assert installed["permissions"]["deny"] == denied and installed["enabledPlugins"]
    installed["permissions"]["deny"] = denied = [*denied, "Bash(curl *"]
    settings.write_text(json.dumps(installed))
    clients.start_with()
    stopping = f'#!/bin/sh\n{shlex.quote(clients.programs["claude"])} "$@"\nkill -TERM $PPID\nexec sleep 9\n'
    (clients.home / "bin/claude").write_text(stopping)
    clients.run("! ctxladder setup --remove --yes")
    assert json.loads(settings.read_text())["permissions"]["deny"] == denied
    clients.start_with()
    (clients.home / "bin/codex").unlink()
    clients.run("ctxladder setup --remove --yes; true")
    assert json.loads(settings.read_text()) == {"permissions": {"deny": denied}}
