"""A project whose work goes on, stops and moves, on the real clock."""

import json
import os
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ctxladder_core import read_session
from ctxladder_core.base.instants import stamp
from tests.support.faults import fail
from tests.support.machine import install
from tests.support.sessions import RECORDERS


def fine(session):
    session.say("Done.")


def out_for(seconds):
    return lambda session: fail(session, f"You've hit your usage limit. Try again in {seconds} seconds.")


out, back = out_for(3600), out_for(1)


def full(session):
    session.tokens = 240_000 if session.model.startswith("gpt") else 180_000
    session.say("Done.")


def error(text):
    return lambda session: fail(session, text)


def unanswered(session):
    """The turn has come to no end."""


def cut_off(session):
    session.start("make deploy")


def begin(home, project, client, *events, minutes=10, title="Fix the retry queue", account=None):
    """A session with one whole turn, and a second that the events end. Returns its file."""
    session = RECORDERS[client](f"{title} {client} {minutes} {account}", str(project))
    session.prompt(title)
    session.run("make test", "1 failed")
    session.say("One test fails.")
    session.prompt("Then mend it.")
    for event in events or [fine]:
        event(session)
    return install(home / account if account else home, session, datetime.now(UTC) - timedelta(minutes=minutes))


def work_on(path, *events, prompt="Go on."):
    """Add a turn to a session, now. Whatever is done next, in any session, has a later timestamp."""
    path, known = Path(path), read_session(path)
    _wait_until_after(known.last_active)  # An export's records are a moment ahead.
    session = RECORDERS[known.provider](str(uuid.uuid4()), known.cwd)
    session.id, session.model = known.id, known.model or session.model
    session.records = [each for each in map(json.loads, path.read_bytes().splitlines()) if "uuid" in each][-1:]
    old = len(session.records)
    session._serial = iter(range(int.from_bytes(os.urandom(4)), 2**33))
    if prompt:
        session.prompt(prompt)
    for event in events or [fine]:
        event(session)
    with path.open("a") as file:
        now = datetime.now(UTC)
        file.writelines(json.dumps({"timestamp": stamp(now), **each}) + "\n" for each in session.records[old:])
    _wait_until_after(now)
    return path


def _wait_until_after(moment):
    """Timestamps are written in whole milliseconds, and a fast machine does several things in one."""
    while datetime.now(UTC) < moment + timedelta(milliseconds=2):
        time.sleep(0.002)


def mark_as_open(home, path, status):
    """As a running Claude Code does."""
    (folder := home / ".claude/sessions").mkdir(exist_ok=True)
    marker = {"pid": os.getpid() if status else 2**22 + 1, "sessionId": Path(path).stem, "status": status or "busy"}
    (folder / "1.json").write_text(json.dumps(marker))


def files_in(home):
    """All but the cache."""
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file() and "cache" not in path.parts}
