"""The status line and the hook that runs after each turn, beside an empty Python."""

import json
import resource
import subprocess
import sys
from functools import partial

from tests.benchmarks.measuring import median_of
from tests.support.commands import CTXLADDER
from tests.support.sessions import EARLIER, chat

WINDOW = {"context_window_size": 200_000, "used_percentage": 50, "current_usage": {"input_tokens": 100_000}}


def fed(given, *command):
    """The cost of a command that is given a JSON object on standard input."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=json.dumps(given).encode(), stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def status_line(bench):
    """With no limit in force. The large sessions end in one."""
    given = {"session_id": "s", "transcript_path": str(chat("claude").save(bench.folder, EARLIER))}
    ours = partial(fed, given | {"context_window": WINDOW}, *CTXLADDER, "statusline")
    base, seconds = median_of(41, partial(fed, {}, sys.executable, "-c", "pass"), ours)
    print(f"statusline, no limit: {seconds / base:.1f} x an empty Python")


def integrations(bench):
    for client, command in (("claude", "statusline"), ("claude", "hook"), ("codex", "hook")):
        jobs = []
        for megabytes in (1, 250):
            given = {"session_id": "s", "transcript_path": str(bench.session(client, megabytes))}
            jobs.append(
                partial(fed, given | {"hook_event_name": "Stop", "context_window": WINDOW}, *CTXLADDER, command)
            )
        base, small, large = median_of(21, partial(fed, {}, sys.executable, "-c", "pass"), *jobs)
        print(f"{command}, {client}: {small / base:.1f} x an empty Python on 1 MB, {large / base:.1f} x on 250 MB")


JOBS = (status_line, integrations)
