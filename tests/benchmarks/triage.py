"""Triage of 2,000 sessions, 500 of them in one database."""

import uuid
from functools import partial

from tests.benchmarks.measuring import cost_of, drawn, empty_app, json_pass, median_of
from tests.support.commands import CTXLADDER
from tests.support.opencode import many_sessions
from tests.support.sessions import CLIENTS


def triage(bench):
    bench.clear_home()
    folders = {
        "claude": "home/.claude/projects/p/{}.jsonl",
        "codex": "home/.codex/sessions/rollout-2026-01-01T00-00-00-{}.jsonl",
    }
    paths = []
    for client, size in [(client, size) for client in CLIENTS for size in (1, 2, 3, 4)] * 187:
        paths.append(bench.folder / folders[client].format(uuid.uuid4()))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].hardlink_to(bench.session(client, size))
    # It has seven recorded ones besides.
    many_sessions(bench.home, 2_000 - len(paths) - 7)
    base, ours = median_of(7, empty_app, partial(drawn, "▸", *CTXLADDER))
    print(f"triage, first rows: {ours / base:.2f} x an empty app")
    whole = json_pass(*paths).seconds
    screen, printed = median_of(
        3, partial(drawn, "2,000 sessions", *CTXLADDER), lambda: cost_of(*CTXLADDER, "list").seconds
    )
    print(f"triage, all rows: {screen / whole:.3f} x json.loads of the files on screen, {printed / whole:.3f} printed")


JOBS = (triage,)
