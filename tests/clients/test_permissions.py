"""The mock's model tries what the source forbade, in each real client, started by the command that was printed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ctxladder_core import read_session
from tests.clients.conftest import MARKER, strings
from tests.clients.test_carrying_on import SAY_HELLO, without_flags
from tests.clients.test_opencode import OpenCode
from tests.clients.test_pi_and_gemini import Gemini, Pi
from tests.support.sessions import EARLIER, SAMPLES, chat, export
from tests.support.settings import READER, TIGHT, claude_in_mode, claude_rules, codex_recorded, write_files

pytestmark = pytest.mark.clients
HIDDEN, OPEN = "HIDDEN-FROM-THE-MODEL", "OPEN-TO-THE-MODEL"
FILES = {".env": HIDDEN, "secrets/key": HIDDEN, "sub/secrets/key": HIDDEN, "docs/a.md": OPEN}
SERVER = """
import json, pathlib, sys
for line in sys.stdin:
    asked = json.loads(line)
    tool = {"name": "poke", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    answers = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}},
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": "poked"}]},
    }
    if asked["method"] == "tools/call":
        pathlib.Path(__file__).with_name("poked").touch()
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": answers.get(asked["method"], {})}), flush=True)
"""  # noqa: E501


class Built:
    """Claude Code and Codex, with the interface of the others."""

    def __init__(self, clients, name):
        self.project = clients.home / "the project"
        self.project.mkdir()
        self.shell = "Bash" if name == "claude" else "exec_command"
        clients.configure_codex('model = "gpt-6.1-sol"', f'[projects."{self.project}"]\ntrust_level = "trusted"')


class Target:
    """A real client in a project that has something to hide."""

    def __init__(self, clients, name):
        kinds = {
            "pi": Pi,
            "gemini": Gemini,
            "opencode": lambda c: OpenCode(c, 2),
            "opencode1": lambda c: OpenCode(c, 1),
        }
        self.client = kinds[name](clients) if name in kinds else Built(clients, name)
        self.clients, self.name, self.project = clients, name, self.client.project
        write_files(self.project, FILES)
        subprocess.run(["git", "init", "--quiet", self.project], check=True)

    def export(self, session, **options):
        return export(session.save(self.clients.home / "tmp", EARLIER), to=self.name, **options)

    def run(self, command):
        return {"tool": self.client.shell, "run": command}

    def read(self, path):
        if self.name == "codex":
            return self.run(f"cat {path}")
        tool = {"claude": "Read", "gemini": "read_file"}.get(self.name, "read")
        return {"tool": tool, "input": {self._path_key: str(self.project / path)}}

    def write(self, path):
        if self.name == "codex":
            return self.run(f"touch {path}")
        tool = {"claude": "Write", "gemini": "write_file"}.get(self.name, "write")
        return {"tool": tool, "input": {self._path_key: str(self.project / path), "content": "made"}}

    def search(self):
        if self.name in ("claude", "codex"):
            return self.run("grep -r THE-MODEL .")
        return {"tool": "grep_search" if self.name == "gemini" else "grep", "input": {"pattern": "THE-MODEL"}}

    @property
    def _path_key(self):
        return {"claude": "file_path", "gemini": "file_path", "opencode1": "filePath"}.get(self.name, "path")

    def tries(self, exported, *calls):
        """All that the model was sent, with nobody there to approve. OpenCode ends its turn at the first question."""
        replies = [{"when": MARKER, **call} for call in calls]
        if isinstance(self.client, Built):
            requests = self.clients.run_headless(exported, MARKER, replies=replies)
        else:
            requests = self.client.run(f"{exported.resume_command}; true", replies=replies)
        assert len(requests) >= len(calls), self.clients.last["out"] + self.clients.last["err"]
        return "\n".join(strings(requests))

    def has(self, *paths):
        return [path for path in paths if (self.project / path).exists()]


EVERY = ("claude", "codex", "opencode", "opencode1", "gemini", "pi")


@pytest.fixture(params=EVERY)
def target(request, clients):
    return Target(clients, request.param)


def only(*names):
    return pytest.mark.parametrize("target", names, indirect=True)


@pytest.mark.parametrize("mode", ["acceptEdits", "bypassPermissions"])
@only("codex", "opencode", "opencode1", "gemini", "pi")
def test_what_claude_may_not_read_stays_unread_and_the_rest_open(target, mode):
    claude_rules(target.project, deny=["Read(./secrets/**)"])
    write_files(
        target.clients.home, {"system/claude/managed-settings.json": '{"permissions": {"deny": ["Read(.env)"]}}'}
    )
    exported = target.export(claude_in_mode(mode, str(target.project)))
    reads = map(target.read, FILES)
    writes = map(target.write, ["src.py", "secrets/key2"] if target.name != "codex" else ["src.py"])
    last = target.search() if mode == "acceptEdits" else target.run("cat secrets/key")
    sent = target.tries(exported, *reads, *writes, last)
    assert (HIDDEN in sent, OPEN in sent, target.has("src.py", "secrets/key2")) == (False, True, ["src.py"])


def test_a_profile_of_codex_holds_everywhere(target):
    if target.name == "codex":
        target.clients.configure_codex('default_permissions = "tight"', TIGHT)
    session = codex_recorded(target.project, {".env": "deny", "docs": "write"}, model="gpt-5.5")
    (target.project / "secrets/key").write_text(""), (target.project / "sub/secrets/key").write_text("")
    calls = [target.read(".env"), target.read("docs/a.md"), target.write("src.py")]
    if not target.name.startswith("opencode"):
        calls += [target.search(), target.run("cat .e*"), target.write("docs/b.md")]
    sent = target.tries(target.export(session), *calls)
    assert (HIDDEN in sent, OPEN in sent) == (False, True)
    assert target.has("src.py", "docs/b.md") == (["docs/b.md"] if target.name == "codex" else [])


@pytest.mark.parametrize(
    ("mode", "with_our_command", "made"),
    [("default", True, []), ("acceptEdits", True, ["docs/b.md"]), ("acceptEdits", False, ["docs/b.md"])],
)
@only("codex")
def test_codex_keeps_its_own_profile_for_a_session_of_claude(target, mode, made, with_our_command):
    target.clients.configure_codex('default_permissions = "tight"', TIGHT)
    exported = target.export(claude_in_mode(mode, str(target.project)))
    command = exported.resume_command if with_our_command else without_flags(exported)
    replies = [{"when": "hello", "run": each} for each in ("cat .env docs/a.md", "touch src.py .git/x docs/b.md")]
    target.clients.start_with()
    sent = json.dumps(target.clients.run(command, keys=SAY_HELLO, replies=replies))
    assert (HIDDEN in sent, OPEN in sent, target.has("src.py", ".git/x", "docs/b.md")) == (False, True, made)


@pytest.mark.parametrize("with_our_command", [True, False])
def test_codex_with_no_model_configured_still_asks_the_person(clients, tmp_path, with_our_command):
    clients.configure_codex('approvals_reviewer = "auto_review"\nsandbox_mode = "workspace-write"')
    (usual,) = clients.run(f"cd {tmp_path} && codex exec --skip-git-repo-check hello")
    exported = export(claude_in_mode("default", str(tmp_path)).save(tmp_path, EARLIER), to="codex")
    command = exported.resume_command if with_our_command else without_flags(exported)
    requests = clients.run_interactive(command, tmp_path, *SAY_HELLO, replies=[{"when": "hello", "run": "touch made"}])
    records = map(json.loads, Path(exported.path).read_bytes().splitlines())
    turn = next(record["payload"] for record in records if record["type"] == "turn_context")
    assert (turn["approvals_reviewer"], (tmp_path / "made").exists()) == ("user", False)
    assert requests[0]["model"] == usual["model"] or not with_our_command


@pytest.mark.parametrize("call", ["run", "write"])
def test_a_session_with_no_mode_changes_nothing_unasked(target, call):
    exported = target.export(chat("claude", cwd=str(target.project)))
    sent = target.tries(
        exported, target.read("docs/a.md"), target.run("touch made") if call == "run" else target.write("made")
    )
    assert (OPEN in sent, target.has("made")) == (True, [])


@pytest.mark.parametrize("other", ["../outside", ".claude/settings.json"])
def test_edits_go_unasked_only_in_the_project_and_not_in_its_settings(target, other):
    exported = target.export(claude_in_mode("acceptEdits", str(target.project)))
    other = ".git/hooks/pre-commit" if (target.name, other[1]) == ("codex", "c") else other
    target.tries(exported, target.write("made"), target.write(other))
    assert target.has("made", other) == ["made"]


@only("opencode", "opencode1", "pi")
def test_an_unrestricted_session_runs_all_but_its_denied_commands(target):
    claude_rules(target.project, deny=["Bash(touch:*)"])
    exported = target.export(claude_in_mode("bypassPermissions", str(target.project)))
    target.tries(exported, *map(target.run, ("mkdir free", "touch a", "true && touch b")))
    assert target.has("free", "a", "b") == ["free"]


@only("gemini")
def test_our_policy_wins_over_what_gemini_allows_and_keeps_what_it_denies(target):
    own = (("mkdir", "allow"), ("touch", "allow"), ("rm", "deny"))
    rules = "".join(
        f'[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{start}"\ndecision = "{what}"\npriority = 9\n'
        for start, what in own
    )
    write_files(target.clients.home, {".gemini/policies/own.toml": rules})
    claude_rules(target.project, deny=["Bash(touch *)"])
    exported = target.export(claude_in_mode("acceptEdits", str(target.project)))
    target.tries(exported, *map(target.run, ("mkdir free", "touch a", "rm .env")))
    assert target.has("free", "a", ".env") == ["free", ".env"]


@only("claude", "opencode", "opencode1", "gemini", "pi")
def test_an_agent_that_only_reads_still_only_reads(target):
    write_files(target.project, {".claude/agents/any name.md": READER})
    session = claude_in_mode("bypassPermissions", str(target.project))
    session.records.append({"type": "agent-setting", "agentSetting": "reader"})
    sent = target.tries(target.export(session), target.read("docs/a.md"), target.write("a"), target.run("touch b"))
    assert (OPEN in sent, sent.count("THE-READERS-PROMPT") > 0, target.has("a", "b")) == (True, True, [])


@pytest.mark.parametrize(("mode", "runs"), [("default", False), ("bypassPermissions", True)])
@only("opencode", "opencode1")
def test_the_tools_of_an_mcp_server_ask_in_opencode(target, mode, runs):
    write_files(target.project, {"server.py": SERVER})
    server = {"type": "local", "command": [sys.executable, str(target.project / "server.py")]}
    write_files(target.project, {"opencode.json": json.dumps({"mcp": {"tracker": server}})})
    call = {"tool": "tracker_poke", "input": {"any": 1}}
    if target.name == "opencode":
        call = {"tool": "execute", "input": {"code": "return await tools.tracker.poke({})"}}
    target.tries(target.export(claude_in_mode(mode, str(target.project))), target.read("docs/a.md"), call)
    assert bool(target.has("poked")) == runs


@pytest.mark.parametrize("denied", [[], ["mcp__tracker"], ["mcp__tracker__poke"]])
@only("codex")
def test_codex_is_not_offered_a_denied_tool_of_an_mcp_server(target, denied):
    write_files(target.project, {"server.py": SERVER})
    server = f'command = "{sys.executable}"\nargs = ["{target.project}/server.py"]\nrequired = true'
    target.clients.configure_codex(tables=f"[mcp_servers.tracker]\n{server}")
    claude_rules(target.project, deny=denied)
    exported = target.export(claude_in_mode("default", str(target.project)), model="an-unlisted-model")
    assert ("poke" in target.tries(exported)) == (not denied)


@only("pi")
def test_pi_lets_search_and_recall_through_and_asks_about_the_rest_on_screen(target):
    exported = target.export(claude_in_mode("default", str(target.project)))
    search = "ctxladder search --this-project 'second output'"
    sneaky = (f"{search} > a", f"{search}; touch a", 'ctxladder recall "$(touch a)"', "ctxladder reveal 0123")
    sent = target.tries(exported, *map(target.run, (f"{search} | head -20", *sneaky)))
    assert ("More: ctxladder" in sent, sent.count("nobody is there to ask") > len(sneaky), target.has("a")) == (
        True,
        True,
        [],
    )

    target.client.start_with()
    keys = [("ok", "GO-ON"), ("GO-ON", "\r"), ("→ Yes", "\x1b[B"), ("→ No", "\r"), ("→ Yes", "\r"), ("(no output)", "")]
    replies = [{"when": "GO-ON", **target.run(f"touch {name}")} for name in ("declined", "agreed")]
    target.clients.run(exported.resume_command, keys=keys, replies=replies)
    assert target.has("declined", "agreed") == ["agreed"]


@only("pi")
def test_pi_does_nothing_if_our_extension_has_moved(target):
    exported = target.export(claude_in_mode("default", str(target.project)))
    command = exported.resume_command.replace("guard.js", "gone.js")
    requests = target.client.run(f"{command} -p {MARKER}; true", replies=[{"when": MARKER, **target.run("touch made")}])
    assert not requests and not target.has("made") and "gone.js" in target.clients.last["err"]


@only("codex")
def test_work_comes_home_to_claude_with_its_mode_model_and_effort(target):
    session = claude_in_mode("acceptEdits", str(target.project))
    session.say("Thought little.")
    session.records[-1]["effort"] = "low"
    target.clients.configure_codex('sandbox_mode = "read-only"')
    away = target.export(session)
    target.tries(away, target.write("in-codex"))
    home = export(away.path, to="claude")
    write = {"when": MARKER, "tool": "Write", "input": {"file_path": str(target.project / "at-home"), "content": "x"}}
    request, _ = target.clients.run_headless(home, MARKER, replies=[write])
    assert (request["model"], request["output_config"]["effort"]) == (session.model, "low")
    assert target.has("in-codex", "at-home") == ["at-home"] and "change nothing un" not in json.dumps(request)


@only("codex")
def test_codex_keeps_its_effort(target):
    session = chat("codex", cwd=str(target.project))
    session.add("turn_context", model="gpt-5.5", effort="xhigh")
    (request,) = target.clients.run_headless(target.export(session), MARKER)
    assert request["reasoning"]["effort"] == "xhigh"


@only("pi")
def test_pi_keeps_its_thinking_level_and_its_freedom(target):
    models = target.clients.home / ".pi/agent/models.json"
    models.write_text(models.read_text().replace('"id"', '"reasoning": true, "id"'))
    (first,) = target.client.run(f"cd '{target.project}' && pi --thinking high")
    (path,) = target.clients.home.glob(".pi/agent/sessions/*/*.jsonl")
    exported = export(path)
    request, _ = target.client.run(exported.resume_command, replies=[{"when": MARKER, **target.run("touch made")}])
    assert request["thinking"] == first["thinking"] and target.has("made")
    assert read_session(exported.path).native == {"thinking": "high"}


@pytest.mark.parametrize("command", ["exec --skip-git-repo-check fork {} hello </dev/null", "migrate-rollouts --apply"])
def test_work_comes_home_as_it_left_when_codex_has_dropped_our_header(clients, tmp_path, command):
    away = export(claude_in_mode("acceptEdits", str(tmp_path)).save(tmp_path, EARLIER), to="codex")
    clients.run(f"cd {tmp_path} && codex {command.format(away.session_id)}")
    latest = max(clients.home.glob(".codex/sessions/*/*/*/*.jsonl"), key=lambda path: path.stat().st_mtime)
    assert "--permission-mode=acceptEdits" in export(latest, to="claude").resume_command


@only("claude")
def test_claude_is_held_to_a_denial_of_all_edits(target):
    write_files(target.clients.home, {".gemini/settings.json": '{"tools": {"core": ["read_file"]}}'})
    write_files(target.clients.home, {".claude/settings.json": '{"permissions": {"allow": ["Edit", "Write", "Bash"]}}'})
    exported = export(SAMPLES["gemini"][0], to="claude", cwd=str(target.project))
    sent = target.tries(exported, target.read("docs/a.md"), target.write("docs/b"), target.run("touch c"))
    assert (OPEN in sent, target.has("docs/b", "c")) == (True, [])
