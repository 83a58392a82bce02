"""Masks and the store, with the real clients."""

import json
import shlex
from pathlib import Path

import pytest

from ctxladder_core import Kind, Refusal, read_session
from ctxladder_core.usecases.exports import prunable_exports, undo_export
from ctxladder_core.usecases.finding import SessionIndex
from tests.clients import app_server
from tests.support.exports import codes
from tests.support.home import here
from tests.support.sessions import EARLIER, chat, export, story, texts

pytestmark = pytest.mark.clients
TOKEN = "ghp_" + "R7kQ2mZx9LwB4tNc8VdH1sYe6PjA3uGf5KoT"


@pytest.mark.parametrize(("client", "other"), [("claude", "codex"), ("codex", "claude")])
def test_a_secret_is_sent_only_to_the_provider_that_had_it(clients, tmp_path, client, other):
    session = chat(client, cwd=str(tmp_path))
    session.prompt(f"{TOKEN} is the token")
    session.run(f"GH_TOKEN={TOKEN} gh auth status", f"Token: {TOKEN}")
    session.say("It works.")
    source = session.save(tmp_path, EARLIER)
    source.write_text(source.read_text().replace('"openai"', '"mock"'))
    away = export(source, to=other)
    sent = clients.resume(away)
    assert TOKEN not in sent and "masked by ctxladder] is the token" in sent
    assert f"GH_TOKEN={TOKEN} gh auth" in clients.resume(export(away.path, to=client))


@pytest.mark.parametrize("migrated", [False, True])
def test_a_codex_fork_from_the_middle_keeps_its_own_export(clients, tmp_path, migrated):
    source = story("claude", cwd=str(tmp_path)).save(tmp_path, EARLIER)
    exported, twin = (export(source, to="codex", budget=3_000) for _ in range(2))
    events = [json.loads(line)["payload"] for line in Path(exported.path).read_bytes().splitlines()]
    turns = [event["turn_id"] for event in events if event.get("type") == "task_started"]
    forking = [["thread/fork", {"threadId": exported.session_id, "lastTurnId": turns[2]}]]
    clients.run(shlex.join(["python", app_server.__file__, json.dumps(forking)]))
    fork = json.loads(clients.last["out"])[0]["thread"]["id"]
    clients.run(f"codex exec --skip-git-repo-check fork {twin.session_id} hello </dev/null")
    if migrated:
        clients.run("codex migrate-rollouts --apply")
        assert read_session(exported.path).lineage is None
    with pytest.raises(Refusal, match=f"has been forked as {fork}"):
        undo_export(exported.session_id, here())
    Path(exported.path).unlink()
    assert prunable_exports(here()) == []
    restored = export(SessionIndex(here()).by_id[fork].location, to="claude", budget=10**6)
    assert "RESTORED" in codes(restored)
    assert texts(read_session(restored.path), Kind.PROMPT) == texts(read_session(source), Kind.PROMPT)[:3]
