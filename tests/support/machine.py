"""Sessions where their clients keep them."""

import sys
from datetime import timedelta

from ctxladder_demo.recorders import ClaudeRecorder, CodexRecorder
from ctxladder_demo.story import tell
from tests.support.sessions import NOW


def install(home, session, ended):
    inside = ".claude/projects/-home-dev" if isinstance(session, ClaudeRecorder) else ".codex/sessions/2026/01/01"
    (home / inside).mkdir(parents=True, exist_ok=True)
    return session.save(home / inside, ended)


def work(recorder, title, project, turns, projects="/home/dev"):
    session = recorder(title, f"{projects}/{project}")
    session.prompt(title)
    session.say("On it.")
    tell(session, slice(turns))
    return session


def populate(home, now=NOW, projects="/home/dev"):
    """Six sessions, which are returned most urgent first."""
    out = work(ClaudeRecorder, "Fix the retry queue", "dispatch", 7, projects)
    out.hit_limit(now)
    full = work(CodexRecorder, "Port the importer to streams", "ledger", 7)
    tell(full, slice(3, 6))
    full.use_quota(41, now)
    died = work(ClaudeRecorder, "Rotate the signing keys", "vault", 2)
    died.start("make rotate")
    busy = work(CodexRecorder, "Write the release notes", "dispatch", 4)
    busy.start("git log")
    calm = work(ClaudeRecorder, "Speed up the search index", "docs-site", 1)
    old = work(ClaudeRecorder, "Move billing to the new API", "ledger", 7)
    minutes = {out: 12, full: 47, died: 190, busy: 0, calm: 5, old: 50_000}
    for session, age in minutes.items():
        install(home, session, now - timedelta(minutes=age))
    return list(minutes)


def configure(home, text):
    (home / "config/ctxladder").mkdir(parents=True, exist_ok=True)
    (home / "config/ctxladder/config.toml").write_text(text, "utf-8")


def put_on_the_path(home, monkeypatch, *programs, script="exit 0"):
    """These, and no other agent."""
    (home / "bin").mkdir(exist_ok=True)
    for program in programs:
        if sys.platform == "win32":  # As npm installs them.
            (home / "bin" / f"{program}.cmd").write_text(f"@{script}\n")
        else:
            (home / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
            (home / "bin" / program).chmod(0o700)
    monkeypatch.setenv("PATH", str(home / "bin"))
