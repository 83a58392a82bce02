"""Our windows against the real clients' own."""

import json
import os
import re
from pathlib import Path

import pytest

from ctxladder_core.tokens.catalogue import Basis, window_of
from tests.clients.conftest import MARKER, strings
from tests.support.home import agent_here
from tests.support.sessions import EARLIER, chat, export
from tests.support.windows import CLAUDE_WINDOWS, EARLIER_MODEL, LONG

pytestmark = pytest.mark.clients


def shown_by_context(clients, flags):
    clients.run(f"claude -p /context {flags}")
    size, unit = re.search(r"Tokens:\W*\S+ / ([\d.]+)([km])", clients.last["out"]).groups()
    return int(float(size) * {"k": 1_000, "m": 1_000_000}[unit])


@pytest.mark.parametrize(("model", "settings", "window"), CLAUDE_WINDOWS)
def test_the_table_of_windows_is_what_context_shows(clients, home, model, settings, window):
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    assert shown_by_context(clients, f"--model '{model}'") == window


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (EARLIER_MODEL, {}),
        (EARLIER_MODEL, {"model": LONG}),
        (EARLIER_MODEL, {"model": "opus[1m]"}),
        (EARLIER_MODEL, {"autoCompactWindow": 120_000}),
        (LONG, {"autoCompactWindow": 500_000}),
        ("opus[1m]", {"model": "opus[1m]", "autoCompactWindow": 500_000}),
        ("claude-opus-4-5-20251101", {"model": "claude-opus-4-5[1m]"}),
        ("claude-sonnet-4-6", {"model": "sonnet[1m]"}),
        ("opus[1m]", {"model": "opus[1m]", "env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": EARLIER_MODEL}}),
    ],
)
def test_a_resumed_session_has_the_window_that_we_report(cli, clients, home, model, settings):
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    clients.run(f"claude -p hello --model '{model}'")
    (row,) = cli("list", "--json").json["sessions"]
    assert shown_by_context(clients, f"--resume {row['session']['id']}") == row["pressure"]["windowTokens"]


def test_pis_catalogue_is_found_and_ours_seldom_exceeds_it(monkeypatch):
    agents = Path(os.environ["CTXLADDER_TEST_AGENTS"])
    monkeypatch.setenv("PATH", str(agents / "bin"))
    files = (agents / "node_modules/@earendil-works/pi-ai/dist/providers/data").glob("[a-z]*.json")
    entries = (entry for path in files for api in json.loads(path.read_text()).values() for entry in api.items())
    stated = {f"{each['provider']}/{each['id']}": each["contextWindow"] for key, each in entries if key[:5] == "chat:"}
    assert {name: agent_here("pi").window(name, "").tokens for name in stated} == stated
    known = {name: window.tokens for name in stated if (window := window_of(name)).basis is Basis.MODEL}
    assert len(known) > 0.75 * len(stated) > 1000
    assert sum(tokens > stated[name] for name, tokens in known.items()) < 10


def test_a_foreign_thread_in_codex_is_offered_the_tools_of_a_new_one(clients, tmp_path):
    def subagent_tools(request):
        return {"spawn_agent", "followup_task", "collaboration"} & set(strings(request))

    (fresh,) = clients.run("codex exec --skip-git-repo-check hello </dev/null")
    (resumed,) = clients.run_headless(
        export(chat("claude").save(tmp_path, EARLIER), to="codex", cwd=str(tmp_path)), MARKER
    )
    assert subagent_tools(resumed) == subagent_tools(fresh) != set()
