"""Exports, resumed in both versions of the real OpenCode by the command that was printed. Each launch takes seconds."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctxladder_core import Kind, Options, Store, export_session, inspect_session, read_session
from ctxladder_core.conversation.entry import OWN_HAND_OVER
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.usecases.project import locate_session
from tests.clients.conftest import MARKER, URL, strings
from tests.support.api_rules import blocks, check_messages
from tests.support.home import agent_here
from tests.support.opencode import RECORDED, SAMPLES, configure
from tests.support.sessions import CLIENTS, EARLIER, export, story, texts

pytestmark = pytest.mark.clients

_PROVIDER = {
    "npm": "@ai-sdk/anthropic",
    "options": {"baseURL": f"{URL}/v1", "apiKey": "dummy"},
    "models": {
        name: {
            "limit": {"context": window, "output": 32_000},
            "modalities": {"input": ["text", "image"], "output": ["text"]},
        }
        for name, window in (("large", 200_000), ("small", 60_000))
    },
}
_QUIET = (
    *(f"OPENCODE_DISABLE_{name}=1" for name in ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")),
    "OPENCODE_PURE=1",
    # It installs a package in the background, which has to fail at once.
    f"npm_config_registry={URL}",
    "npm_config_fetch_retries=0",
)


class OpenCode:
    """One version, as the program `opencode`."""

    def __init__(self, clients, version):
        self.clients, self.version = clients, version
        self.target, self.shell = ("opencode1", "bash") if version == 1 else ("opencode", "shell")
        self.project = clients.home / "the project"
        self.project.mkdir()
        self._program = Path(os.environ["CTXLADDER_TEST_AGENTS"], "bin", self.target)
        assert self._program.exists(), "run .ci/install-agents"
        settings = {"snapshot": False, "agent": {"title": {"disable": True}}, "enabled_providers": ["mock"]}
        configure(clients.home, model="mock/large", provider={"mock": _PROVIDER}, **settings)
        (clients.home / "config/opencode/cli.json").write_text('{"animations": false}')  # We wait for a still screen.

    def export(self, source, **options):
        options = Options(to=self.target, cwd=str(self.project), **options)
        return export_session(inspect_session(source, options), reconciled=True)

    def run(self, command, **script):
        """Without `keys`, it answers one prompt where a person would get its screen."""
        program = shlex.join(["env", *_QUIET, str(self._program)])
        private = "--standalone" if self.version == 2 else ""  # Or else it starts a service that outlives the test.
        headless = "" if "keys" in script else f'case "$1" in --*) set -- run "$@" {shlex.quote(MARKER)};; esac'
        (wrapper := self.clients.home / "bin/opencode").write_text(
            f'#!/bin/sh\n{headless}\nexec {program} "$@" {private}\n'
        )
        wrapper.chmod(0o700)
        requests = self.clients.run(command, **script)
        for request in requests:
            check_messages(request["messages"])
        return requests


@pytest.fixture(params=[1, 2], ids=["1.x", "2.x"])
def opencode(request, clients):
    return OpenCode(clients, request.param)


def sent(request, kind):
    return [block for message in request["messages"] for block in blocks(message) if block["type"] == kind]


def test_a_shrunk_session_resumes_reads_back_and_is_deleted(opencode, tmp_path):
    (opencode.project / "CLAUDE.md").write_text("RULE-OF-THE-PROJECT")
    exported = opencode.export(read_session(story("claude").save(tmp_path, EARLIER)), model="mock/small")
    written = read_session(exported.path)
    (request,) = opencode.run(exported.resume_command)  # A compaction would have been a request of its own.

    assert request["model"] == "small" and json.dumps(request).count("RULE-OF-THE-PROJECT") == 1
    said = [block["text"] for block in sent(request, "text")]
    assert said[:-1] == texts(written, Kind.PROMPT, Kind.REPLY, Kind.NOTE, Kind.MARKER, Kind.BOILERPLATE)
    assert said[-2].startswith(OWN_HAND_OVER) and MARKER in said[-1]
    flags = [entry.failed for entry in written.entries if entry.kind is Kind.RESULT]
    assert [block.get("is_error", False) for block in sent(request, "tool_result")] == flags and any(flags)
    offered = {tool["name"]: tool["input_schema"] for tool in request["tools"]}
    translated = [call for call in sent(request, "tool_use") if call["name"] in offered]
    assert {opencode.shell, "read", "edit"} <= {call["name"] for call in translated}
    for call in translated:
        schema = offered[call["name"]]
        assert set(schema["required"]) <= call["input"].keys() <= schema["properties"].keys()

    location = locate_session(exported.session_id)
    imported = read_session(location)
    assert (imported.lineage, imported.model, imported.findings) == (written.lineage, "mock/small", ())
    assert texts(imported)[: len(written.entries)] == texts(written) and texts(imported)[-1] == "ok"
    assert export(location, to="opencode").resume_command.count("opencode session import") == (opencode.version == 2)

    opencode.run(" && ".join(map(shlex.join, agent_here(opencode.target).delete_commands(exported.session_id))))
    assert {each.location.suffix for each in agent_here("opencode").listings()} == {".json"}, "only our own files"


def test_a_session_with_attachments_resumes_in_its_own_version_as_it_was(opencode):
    recorded = RECORDED / f"v{opencode.version}"
    before = json.loads((recorded / "requests/e-attachments.json").read_text("utf-8"))
    (request,) = opencode.run(opencode.export(read_session(recorded / "sessions/e-attachments.json")).resume_command)
    for kind, key in (("image", "source"), ("tool_use", "input")):
        assert [block[key] for block in sent(request, kind)] == [block[key] for block in sent(before, kind)]
    results, originals = sent(request, "tool_result"), sent(before, "tool_result")
    assert results[0]["content"] == originals[0]["content"] and results[-1]["is_error"]


def test_on_its_screen_plan_mode_holds_and_only_a_recall_needs_no_approval(opencode, tmp_path):
    source = replace(read_session(story("codex").save(tmp_path, EARLIER)), permissions=Permissions.PLAN)
    exported = opencode.export(source, model="mock/small", budget=20_000)
    recall = re.search(r"ctxladder recall ([0-9a-f]{12})", Path(exported.path).read_text("utf-8"))
    commands = recall[0], f"{recall[0]} > made"
    asked, answered = opencode.run(
        exported.resume_command,
        replies=[{"when": "CARRY-ON", "run": command, "tool": opencode.shell} for command in commands],
        keys=[("small", "CARRY-ON"), ("CARRY-ON", "\r"), ("Permission required", "")],
    )
    assert asked["model"] == "small" and source.read(source.entries[-1]) in "\n".join(strings(asked["messages"]))
    assert re.search(r"(?i)<system-reminder>[^<]*plan mode", json.dumps(asked["messages"]))
    assert Store().recall(recall[1]).strip()[-200:] in "\n".join(strings(sent(answered, "tool_result")[-1]))
    assert not (opencode.project / "made").exists()


@pytest.mark.parametrize("to", CLIENTS)
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_recorded_session_resumes_in_the_other_clients(clients, path, to):
    history = clients.resume(export(path, to=to))
    said = texts(read_session(path), Kind.PROMPT, Kind.REPLY, Kind.SUMMARY)
    assert [text for text in said if text not in history] == []
