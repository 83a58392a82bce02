"""Exports, resumed in the real Pi and Gemini CLI by the command that was printed. Each launch takes seconds."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from ctxladder_core import Kind, Store, inspect_session, read_session
from ctxladder_core.conversation.entry import LEFT_BEHIND, OWN_HAND_OVER
from ctxladder_core.usecases.project import locate_session
from tests.clients.conftest import MARKER, URL, strings
from tests.support import gemini, pi
from tests.support.api_rules import check_messages
from tests.support.home import agent_here
from tests.support.sessions import CLIENTS, EARLIER, SAMPLES, chat, export, png, story, texts

pytestmark = pytest.mark.clients


class Client:
    """It answers one prompt and leaves, where a person would get its screen."""

    def __init__(self, clients):
        self.clients, self.project = clients, clients.home / "the project"
        self.project.mkdir()
        self.configure(clients.home)

    def export(self, source, out=None, **options):
        return export(source, out, to=self.name, cwd=str(self.project), **options)

    def start_with(self, *arguments):
        folder = Path(os.environ["CTXLADDER_TEST_AGENTS"], "bin")
        assert (folder / self.name).exists(), "run .ci/install-agents"
        program = shlex.join(["env", *self.environment, str(folder / "node"), str(folder / self.name)])
        wrapper = self.clients.home / "bin" / self.name
        wrapper.write_text(f'#!/bin/sh\nexec {program} "$@" {shlex.join(arguments)}\n')
        wrapper.chmod(0o700)

    def run(self, command, prompt=MARKER, *arguments, **script):
        self.start_with(*arguments, "-p", prompt)
        requests = self.clients.run(command, **script)
        for request in requests:
            self.check(request)
        return requests

    def resume(self, exported):
        """The one request, which holds the whole export in order; and the client's file then reads as the same."""
        before = carried(read_session(exported.path))
        (request,) = self.run(exported.resume_command)
        assert self.history(request) == [*(self.as_sent(*entry) for entry in before), MARKER]
        after = read_session(locate_session(exported.session_id))
        assert carried(after) == [*before, (Kind.PROMPT, MARKER, False), (Kind.REPLY, "ok", False)]
        assert after.lineage and not after.findings and after.cwd == str(self.project)
        return request

    def as_sent(self, kind, text, freeform):
        if kind is Kind.CALL:
            return {"input": text} if freeform else json.loads(text)
        return text


class Pi(Client):
    name, shell, other_model = "pi", "bash", "mock/small"
    environment = ("PI_OFFLINE=1", "PI_TELEMETRY=0")
    keys_at_the_limit = (("Retry failed", ""),)
    history = staticmethod(pi.history_in)

    def configure(self, home):
        pi.configure(home, {"baseUrl": URL, "api": "anthropic-messages", "apiKey": "dummy"})

    def check(self, request):
        check_messages(request["messages"])

    def tools(self, request):
        return {tool["name"] for tool in request["tools"]}


class Gemini(Client):
    name, shell, other_model = "gemini", "run_shell_command", "gemini-2.5-pro"
    environment = (
        f"GOOGLE_GEMINI_BASE_URL={URL}", "GOOGLE_GENAI_API_VERSION=v1", "GEMINI_API_KEY=dummy",
        "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true", "GEMINI_FORCE_FILE_STORAGE=true",
    )  # fmt: skip
    keys_at_the_limit = (("Usage limit", "\x1b[B"), ("Usage limit", "\r"), ("This request failed", ""))
    history = staticmethod(gemini.history_in)

    def configure(self, home):
        gemini.configure(
            home,
            model={"name": "gemini-3.1-pro-preview"},
            security={"auth": {"selectedType": "gemini-api-key"}},
            privacy={"usageStatisticsEnabled": False},
            general={"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        )

    def check(self, request):
        gemini.check_contents(request["contents"])

    def tools(self, request):
        return {tool["name"] for group in request["tools"] for tool in group["functionDeclarations"]}


@pytest.fixture(params=[Pi, Gemini])
def client(request, clients):
    return request.param(clients)


def carried(conversation):
    history = (entry for entry in conversation.effective_history() if entry.kind not in LEFT_BEHIND)
    return [(entry.kind, conversation.read(entry), entry.freeform) for entry in history]


@pytest.mark.parametrize(("source", "policy"), [("claude", "careful"), ("codex", "classic")])
def test_a_shrunk_session_resumes_whole_in_the_clients_own_tools(client, tmp_path, source, policy):
    exported = client.export(story(source).save(tmp_path, EARLIER), budget=30_000, policy=policy)
    written = read_session(exported.path)
    request = client.resume(exported)
    assert policy == "classic" or client.shell in {entry.tool for entry in written.entries}
    assert policy == "classic" or client.history(request)[-2].startswith(OWN_HAND_OVER)


def test_awkward_prompts_images_rules_and_a_chosen_model_arrive_from_any_path(client, tmp_path):
    session = chat("claude")
    prompts = ("/etc/hosts is wrong", " ?why", "<session_context> is a tag")
    for prompt in prompts:
        session.prompt(prompt)
        session.say("noted")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(8, 8)}}
    session.user([image, {"type": "text", "text": "look"}])
    session.finish(session.call("Read", file_path="a.png"), [{"type": "text", "text": "a picture"}, image])
    (client.project / "CLAUDE.md").write_text("RULE: prices are in cents.")
    exported = client.export(session.save(tmp_path, EARLIER), tmp_path / "out.jsonl", model=client.other_model)
    (request,) = client.run(exported.resume_command)
    sent = list(strings(request))
    assert set(prompts) <= set(sent) and sent.count(png(8, 8)) == 2
    assert "".join(sent).count("RULE: prices are in cents.") == 1
    assert request["model"] == client.other_model.rpartition("/")[2]


def test_a_session_in_plan_mode_cannot_run_a_command(client, tmp_path):
    session = chat("claude")
    session.records.append({"type": "permission-mode", "permissionMode": "plan", "sessionId": session.id})
    reply = {"when": MARKER, "run": "touch made", "tool": client.shell}
    _, request = client.run(client.export(session.save(tmp_path, EARLIER)).resume_command, replies=[reply])
    assert "touch made" in json.dumps(request) and not (client.project / "made").exists()


def test_the_model_can_recall_what_was_removed(client, tmp_path):
    source = story("codex").save(tmp_path, EARLIER)
    exported = client.export(source, budget=20_000)
    command = re.search(r"ctxladder recall [0-9a-f]{12}", "\n".join(texts(read_session(exported.path), Kind.RESULT)))[0]
    approval = ["--allowed-tools=run_shell_command"] if client.name == "gemini" else []
    reply = {"when": MARKER, "run": f"{command} | head -3", "tool": client.shell}
    _, request = client.run(exported.resume_command, MARKER, *approval, replies=[reply])
    recalled = Store().recall(command.split()[-1])
    assert recalled.splitlines()[0] in client.history(request)[-1]


def test_a_prompt_that_meets_the_quota_on_screen_is_reported_and_moves_on(client, clients, tmp_path):
    exported, prompt = client.export(chat("claude").save(tmp_path, EARLIER)), "THE OPEN REQUEST"
    client.start_with()
    keys = [("ctxladder hand-over", prompt), (prompt, "\r"), *client.keys_at_the_limit]
    request, *_ = clients.run(exported.resume_command, keys=keys, replies=[{"when": prompt, "limit": True}] * 4)
    assert {"second answer", prompt} <= set(strings(request))
    assert "second answer" in clients.last["out"] and "[Function" not in clients.last["out"]
    (listing,) = agent_here(client.name).listings()
    stuck = read_session(listing.location)
    assert texts(stuck, Kind.PROMPT)[-1] == prompt and inspect_session(stuck).report.quota.exhausted
    assert prompt in clients.resume(export(listing.location, to="codex"))


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize("path", [*SAMPLES["pi"], *SAMPLES["gemini"]], ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_recorded_session_resumes_in_claude_code_and_codex(clients, tmp_path, path, to):
    sent = clients.resume(export(path, to=to, cwd=str(tmp_path)))
    assert all(text in sent for text in texts(read_session(path), Kind.PROMPT, Kind.REPLY, Kind.SUMMARY))
