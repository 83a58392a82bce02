"""One table of states, against every surface that says how a session stands."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pytest
from msgspec import structs

from ctxladder_core.conversation.model import Limit, QuotaWindow
from ctxladder_core.status.facts import quota_of
from ctxladder_core.usecases.options import Options
from ctxladder_tui.app import Ctxladder
from ctxladder_tui.screens.triage import TriageScreen
from tests.support.commands import spawn
from tests.support.faults import fail
from tests.support.home import here
from tests.support.machine import install
from tests.support.screens import drive, press, shown
from tests.support.sessions import NOW, chat, export, load, status_now

pytestmark = pytest.mark.slow

WINDOW = 200_000


def fill(session):
    session.tokens = 170_000
    session.say("The last answer.")


def hit_limit(session):
    session.hit_limit(datetime.now(UTC))


def refuse(session):
    hit_limit(session)
    session.records[-1] |= {"error": "invalid_request", "apiErrorStatus": 400}
    session.records[-1]["message"]["content"] = [{"type": "text", "text": "text content blocks must be non-empty"}]


def fail_once(session):
    fail(session, "API Error: 529 Overloaded")


def outlast_limit(session):
    fail(session, "You've hit your limit. Try again in 6 minutes.")


def go_unanswered(session):
    session.prompt("Deploy.")


def cut_off(session):
    session.prompt("Deploy.")
    session.start("make deploy")


class State(NamedTuple):
    events: tuple
    verdict: str
    headline: str
    status_line: str = ""
    hook: str = ""
    note: str = "by the person's choice"
    offers_go: bool = False
    quota: int = 10
    is_exported: bool = False


STATES = {
    "fine": State((), "fine", "All is well"),
    "85% of the quota": State((), "fine", "All is well", quota=85),
    "92% of the quota": State(
        (), "quota low", "Quota 92% used", "quota nearly out", "92% of the quota", "its quota was running out", True, 92
    ),
    "full": State((fill,), "full: ready", "Context nearly full", "nearly full", "85% full", "was nearly full", True),
    "quota out": State((hit_limit,), "quota out", "Out of quota", "Out of quota", "Out of quota", "ran out", True),
    "refused": State(
        (refuse,), "refused", "Last request refused", "request refused", "", "the server refused its last", True
    ),
    "failed": State((fail_once,), "failed", "Last request failed", "last request failed"),
    "quota back": State((outlast_limit,), "quota back", "Quota is back", "quota is back", offers_go=True),
    "no answer": State((go_unanswered,), "no answer", "Stopped without an answer"),
    "open call": State((cut_off,), "open call", "Cut off in mid-call"),
    "exported": State((), "exported", "Exported", "ctxladder go", offers_go=True, is_exported=True),
    "exported at the limit": State(
        (hit_limit,), "exported", "Exported", "ctxladder go", note="its quota ran out", offers_go=True, is_exported=True
    ),
}


@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
def test_every_surface_shows_the_same_standing(cli, home, monkeypatch, state):
    monkeypatch.setenv("PATH", "")
    (home / ".codex/sessions").mkdir(parents=True)
    now, session = datetime.now(UTC), chat("claude")
    for event in state.events:
        event(session)
    path = install(home, session, now - timedelta(minutes=10))
    if state.is_exported:
        export(path, to="codex")
    window = {"context_window_size": WINDOW, "current_usage": {"input_tokens": session.tokens}}
    told = {"session_id": session.id, "transcript_path": str(path), "context_window": window}
    told["rate_limits"] = {"five_hour": {"used_percentage": state.quota, "resets_at": now.timestamp() + 3600}}

    line = spawn("statusline", input=json.dumps(told).encode(), env={"NO_COLOR": "1"}).out
    warning = line.partition("% (5h)")[2]
    assert state.status_line in warning and bool(warning.strip()) == bool(state.status_line)
    if not state.is_exported:  # A turn that has just ended is later than any export.
        said = spawn("hook", input=json.dumps(told | {"hook_event_name": "Stop"}).encode()).out
        assert state.hook in said and bool(said) == bool(state.hook)

    (listed,) = (row for row in cli("list", "--json").json["sessions"] if row["session"]["id"] == session.id)
    assert listed == cli("status", path, "--json").json and listed["verdict"] == state.verdict
    status = cli("status", session.id).out
    assert status.endswith(f"ctxladder go {session.id}\n") if state.offers_go else "ctxladder " not in status
    assert cli("report", path, "--json").json["verdict"] == state.verdict
    assert cli("report", path).out.startswith(state.headline)

    async def script(pilot):
        await press(pilot, "slash", *session.id[:8], "enter", "space", "end")
        assert state.verdict in shown(pilot.app)
        await press(pilot, "enter")
        assert state.headline in shown(pilot.app)

    drive(Ctxladder(lambda app: TriageScreen(Options()), here()), script)
    assert state.note in Path(export(path, to="markdown", out=home / "out.md").path).read_text()


@pytest.mark.parametrize(
    ("situation", "verdict"),
    [
        ({}, "full: ready"),
        ({"is_busy": True}, "full: busy"),
        ({"is_busy": True, "is_unreconciled": True}, "full: open call"),
        ({"is_busy": True, "is_disabled": True}, "full: disabled"),
        ({"checkpoint": None}, "full: no reply"),
        ({"share": 0.5, "is_busy": True}, "busy"),
    ],
)
def test_a_full_session_is_named_by_the_gates_state(tmp_path, situation, verdict):
    status = status_now(load(chat("claude"), tmp_path))
    situation = structs.replace(status.situation, **{"share": 0.9} | situation)
    assert structs.replace(status, situation=situation).row().verdict == verdict


@pytest.mark.parametrize(("minutes", "is_out"), [(29, True), (31, False)])
def test_a_limit_that_names_no_time_ends_with_the_period_that_was_used_up(minutes, is_out):
    period = QuotaWindow(300, 100, NOW + timedelta(minutes=30))
    assert quota_of(Limit(1, NOW, None), [period], NOW, NOW, NOW + timedelta(minutes=minutes)).exhausted is is_out
